/** Passes on what the user types in the workspace's files, and what is not saved yet. */

import type { Client, FileChange } from "ctxd-client";
import type { ConversationInfo } from "ctxd-client/v1/conversation";
import * as vscode from "vscode";
import type { Meter } from "./meter.js";

const BATCH_MS = 300;
// The daemon's limits.
const MAX_CHARACTERS = 4 * 2 ** 20;
const MAX_CHANGES = 10_000;

interface Followed {
  workspace: string;
  /** The text before `changes`. */
  before: string;
  changes: vscode.TextDocumentContentChangeEvent[];
  /** Whether `changes` are the user's. Those that never make it dirty were loaded from the disk. */
  typed: boolean;
  /** The text after `changes`, until they are the user's. */
  clean: string;
  timer?: NodeJS.Timeout;
  /** The conversations that have its unsaved text, each with the version. */
  told: Map<string, number>;
}

function emptyBatch(text: string) {
  return { before: text, clean: text, changes: [], typed: false, timer: undefined };
}

export class Documents {
  readonly #followed = new Map<vscode.TextDocument, Followed>();
  readonly #listeners: vscode.Disposable;
  #recent: ConversationInfo[] = [];
  #reports: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly ctx: Client,
    meter: Meter,
    private readonly log: vscode.LogOutputChannel,
  ) {
    const { workspace } = vscode;
    const review = () => workspace.textDocuments.forEach((document) => this.#review(document));
    this.#listeners = vscode.Disposable.from(
      workspace.onDidOpenTextDocument((document) => this.#review(document)),
      workspace.onDidCloseTextDocument((document) => this.#leave(document)),
      workspace.onDidChangeTextDocument((event) => this.#changed(event)),
      workspace.onDidSaveTextDocument((document) => this.#send(document)),
      workspace.onDidChangeWorkspaceFolders(review),
      workspace.onDidChangeConfiguration(review),
      meter.onDidRefresh((recent) => {
        this.#recent = recent;
        this.#followed.forEach((followed, document) => this.#tell(document, followed));
      }),
    );
    review();
  }

  /** A window that closes sends no event for its documents, and an agent may outlive it. */
  async close(): Promise<void> {
    this.#listeners.dispose();
    this.#followed.forEach((_, document) => this.#leave(document));
    await this.#reports;
  }

  /** The Output pane, settings, diffs and files from elsewhere are documents too. */
  #review(document: vscode.TextDocument): void {
    const { uri } = document;
    const shared =
      uri.scheme === "file" && vscode.workspace.getConfiguration("ctxd", uri).get("shareEdits");
    const workspace = shared ? vscode.workspace.getWorkspaceFolder(uri)?.uri.fsPath : undefined;
    if (workspace === this.#followed.get(document)?.workspace) return;
    this.#leave(document);
    if (!workspace) return;
    const before = document.getText();
    this.#followed.set(document, { workspace, ...emptyBatch(before), told: new Map() });
  }

  #changed({ document, contentChanges, reason }: vscode.TextDocumentChangeEvent): void {
    const followed = this.#followed.get(document);
    if (!followed) return;
    if (contentChanges.length && !followed.typed) {
      // Earlier changes left it clean, so they were not typed, and the user's start after them.
      Object.assign(followed, { before: followed.clean, changes: [], clean: document.getText() });
    }
    followed.changes = followed.changes.concat(contentChanges);
    // The first keystroke comes before the event that makes the document dirty.
    followed.typed ||= document.isDirty || reason !== undefined;
    followed.timer ??= setTimeout(() => this.#send(document), BATCH_MS);
  }

  /** Each batch has the text before it, so no restart or second window can put it out of step. */
  #send(document: vscode.TextDocument): void {
    const followed = this.#followed.get(document);
    if (!followed) return;
    const { workspace, before, changes, typed } = followed;
    const after = document.getText();
    clearTimeout(followed.timer);
    Object.assign(followed, emptyBatch(after));
    if (typed && after !== before && Math.max(before.length, after.length) <= MAX_CHARACTERS) {
      const edit = changes.length > MAX_CHANGES ? { after } : { changes };
      this.ctx.recordEdit(document.fileName, { workspace, before, ...edit }).catch(this.#failed);
    }
    this.#tell(document, followed);
  }

  #leave(document: vscode.TextDocument): void {
    this.#send(document);
    const followed = this.#followed.get(document);
    if (!followed) return;
    this.#followed.delete(document);
    this.#withdraw(document, followed);
    const { workspace } = followed;
    // The client sends this after the document's edits, so `close` waits for those too.
    const closed = this.ctx.closeDocument(document.fileName, { workspace }).catch(this.#failed);
    this.#reports = Promise.all([this.#reports, closed]).then(() => {});
  }

  #tell(document: vscode.TextDocument, followed: Followed): void {
    if (!document.isDirty) return this.#withdraw(document, followed);
    const { fileName, version } = document;
    const behind = this.#recent.filter(({ id }) => followed.told.get(id) !== version);
    const content = behind.length ? document.getText() : "";
    if (content.length > MAX_CHARACTERS) return;
    for (const { id } of behind.reverse()) {
      followed.told.set(id, version);
      this.#report(id, fileName, { content });
    }
  }

  /** With no content, the daemon looks at the disk again. */
  #withdraw({ fileName }: vscode.TextDocument, { told }: Followed): void {
    for (const id of told.keys()) this.#report(id, fileName);
    told.clear();
  }

  #report(id: string, path: string, change?: FileChange): void {
    const send = () => this.ctx.conversation(id).reportFileChange(path, change);
    this.#reports = this.#reports.then(send).catch(this.#failed);
  }

  /** An agent that runs in a subfolder has no use for the rest, and a link may lead outside. */
  readonly #failed = (error: Error & { reason?: string }) => {
    if (error.reason !== "OUTSIDE_WORKSPACE") this.log.error(error);
  };
}
