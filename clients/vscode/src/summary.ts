/** A read-only document beside the editor, which a summary streams into. */

import * as vscode from "vscode";

const URI = vscode.Uri.parse("ctxd:Summary.md");

export class Summary {
  #text = "";
  readonly #changed = new vscode.EventEmitter<vscode.Uri>();
  readonly #provider = vscode.workspace.registerTextDocumentContentProvider(URI.scheme, {
    onDidChange: this.#changed.event,
    provideTextDocumentContent: () => this.#text,
  });

  get text(): string {
    return this.#text;
  }

  set text(text: string) {
    this.#text = text;
    this.#changed.fire(URI);
  }

  async open(): Promise<void> {
    this.text = "";
    const { visibleTextEditors } = vscode.window;
    const shown = visibleTextEditors.find(({ document }) => document.uri.scheme === URI.scheme);
    const viewColumn = shown?.viewColumn ?? vscode.ViewColumn.Beside;
    await vscode.window.showTextDocument(URI, { viewColumn, preserveFocus: true });
  }

  dispose(): void {
    this.#provider.dispose();
    this.#changed.dispose();
  }
}
