/** The status bar: how full the workspace's newest conversation is, whoever feeds it. */

import type { Client } from "ctxd-client";
import type { ConversationInfo } from "ctxd-client/v1/conversation";
import * as vscode from "vscode";

const REFRESH_MS = 2000;
const AFTER_FAILURE_MS = 30_000;
// Several agents may be at work in one folder.
const RECENT = 5;
const NEARLY_FULL = 0.9;

export const figure = (tokens: number) => tokens.toLocaleString("en");
const short = new Intl.NumberFormat("en", { notation: "compact" });

export class Meter {
  readonly #item = vscode.window.createStatusBarItem("meter", vscode.StatusBarAlignment.Right);
  readonly #refreshed = new vscode.EventEmitter<ConversationInfo[]>();
  /** Gives the workspace's recent conversations, newest first. */
  readonly onDidRefresh = this.#refreshed.event;
  #timer: NodeJS.Timeout | undefined;
  #disposed = false;
  #described: ConversationInfo | undefined;

  constructor(
    private readonly ctx: Client,
    private readonly log: vscode.LogOutputChannel,
  ) {
    this.#item.name = "ctxd";
    this.#item.command = "ctxd.menu";
    void this.#keepRefreshing();
  }

  async refresh(): Promise<ConversationInfo[]> {
    // The `fsPath` of a virtual folder, such as "/", would name an unrelated one on the disk.
    const folders =
      vscode.workspace.workspaceFolders?.filter(({ uri }) => uri.scheme === "file") ?? [];
    const pages = await Promise.all(
      folders.map(({ uri }) => this.ctx.conversations({ workspace: uri.fsPath, pageSize: RECENT })),
    );
    // A daemon of an older version ignores the workspace, and lists every conversation.
    const lists = pages.map((page) => page.conversations.filter((each) => each.workspace));
    const recent = lists.sort((a, b) => (b[0]?.updateTime ?? 0) - (a[0]?.updateTime ?? 0)).flat();
    this.#show(recent[0] && (await this.#asItIsNow(recent[0])));
    this.#item[folders.length ? "show" : "hide"]();
    this.#refreshed.fire(recent);
    return recent;
  }

  dispose(): void {
    this.#disposed = true;
    clearTimeout(this.#timer);
    this.#item.dispose();
    this.#refreshed.dispose();
  }

  async #keepRefreshing(): Promise<void> {
    let delay = REFRESH_MS;
    try {
      await this.refresh();
    } catch (error) {
      if (this.#disposed) return;
      this.log.error(error as Error);
      this.#set("$(warning) ctxd", (error as Error).message);
      this.#item.show();
      delay = AFTER_FAILURE_MS;
    }
    if (!this.#disposed) this.#timer = setTimeout(() => void this.#keepRefreshing(), delay);
  }

  /** A list has the last turn's figures, which a condensation or an undo has since changed. */
  async #asItIsNow(info: ConversationInfo): Promise<ConversationInfo> {
    if (this.#described?.id !== info.id || this.#described.revision !== info.revision) {
      const { report } = await this.ctx.conversation(info.id).describe();
      this.#described = { ...info, tokens: report?.tokensAfter ?? 0, meter: report?.meter };
    }
    return this.#described;
  }

  #show(newest: ConversationInfo | undefined): void {
    if (!newest?.budget) {
      return this.#set("$(layers) ctxd", "No turn here yet. In the terminal: ctxd run -- AGENT");
    }
    const { id, model, tokens, budget, meter } = newest;
    const sources = {
      "System prompt": meter?.system,
      Tools: meter?.tools,
      User: meter?.user,
      Model: meter?.assistant,
      "Tool output": meter?.toolOutput,
    };
    const lines = Object.entries(sources).map(([name, count]) => `${name}: ${figure(count ?? 0)}`);
    const share = `${Math.round((100 * tokens) / budget)}%`;
    this.#set(
      `$(layers) ${short.format(tokens)} / ${short.format(budget)} (${share})`,
      [id, `${model}: ${figure(tokens)} of ${figure(budget)} tokens`, "", ...lines].join("\n"),
      tokens > NEARLY_FULL * budget,
    );
  }

  #set(text: string, tooltip: string, warns = false): void {
    const backgroundColor = warns
      ? new vscode.ThemeColor("statusBarItem.warningBackground")
      : undefined;
    // Setting it again would close a tooltip that is being read.
    if (text === this.#item.text && tooltip === this.#item.tooltip) return;
    Object.assign(this.#item, { text, tooltip, backgroundColor });
  }
}
