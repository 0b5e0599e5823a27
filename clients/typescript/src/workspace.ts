/** Edit history and rules, which belong to a workspace and not to a conversation. */

import { type CallOptions, type Channel, newRequestId, type Options } from "./channel.js";
import * as edits from "./gen/ctxd/v1/edit_history_pb.js";
import * as rules from "./gen/ctxd/v1/rules_pb.js";

const editRpc = edits.EditHistoryService.method;
const rulesRpc = rules.RulesService.method;

export interface InWorkspace extends CallOptions {
  /** The folder that paths are relative to. */
  workspace?: string;
}

/** From 0, in UTF-16 code units. */
interface Position {
  readonly line: number;
  readonly character: number;
}

export interface Edit extends InWorkspace, Options<edits.RecordEditRequest, "before" | "time"> {
  /** `contentChanges`, as LSP and VS Code give them. */
  changes?: readonly { text: string; range?: { start: Position; end: Position } }[];
  /** The whole text after the change, in the place of `changes`. */
  after?: string;
}

export type EditContextOptions = CallOptions &
  Partial<Omit<edits.GetEditContextRequest, `$${string}`>>;

export class WorkspaceCalls {
  constructor(protected readonly channel: Channel) {}

  /** The workspace as the daemon needs it, which has another working folder than its caller. */
  protected root(workspace: string | undefined): string | undefined {
    return workspace;
  }

  #placed<T extends InWorkspace>(options: T | undefined) {
    return { ...options, workspace: this.root(options?.workspace) };
  }

  /**
   * Record a change to a document. `before`, the whole text until now, is needed once for each;
   * alone, it opens it. The result is false if the file is left out, as those with secrets are.
   * Edits are applied in the order of the calls, whether or not each is awaited.
   */
  async recordEdit(path: string, edit: Edit): Promise<boolean> {
    const changes = [...(edit.changes ?? [])];
    if (edit.after !== undefined) changes.push({ text: edit.after });
    const request = { ...this.#placed(edit), path, changes, requestId: newRequestId() };
    return (await this.channel.inOrder(editRpc.recordEdit, request, edit)).recorded;
  }

  /** Record a finished edit at a `line` (from 0), without the rest of its document. */
  async recordExcerpt(
    path: string,
    excerpt: { oldText: string; newText: string; line?: number },
    options?: Options<edits.RecordEditRequest, "workspace" | "time">,
  ): Promise<boolean> {
    const request = {
      ...this.#placed(options),
      path,
      excerpt: { ...excerpt },
      requestId: newRequestId(),
    };
    return (await this.channel.inOrder(editRpc.recordEdit, request, options)).recorded;
  }

  /** Forget a document's text, and keep its edits. */
  async closeDocument(path: string, options?: InWorkspace): Promise<void> {
    const request = { ...this.#placed(options), path };
    await this.channel.inOrder(editRpc.closeDocument, request, options);
  }

  /** The edits that matter most at a cursor, whose `line` is from 0: `markdown` and `edits`. */
  editContext(options?: EditContextOptions) {
    return this.channel.inOrder(editRpc.getEditContext, this.#placed(options), options);
  }

  /** Forget the edits and the text of one file, or of all. */
  async clearEdits(
    options?: Options<edits.ClearEditsRequest, "workspace" | "path">,
  ): Promise<void> {
    await this.channel.inOrder(editRpc.clearEdits, this.#placed(options), options);
  }

  /** Synchronise with the folders, and list the rules and workflows. */
  listRules(options?: InWorkspace) {
    return this.channel.unary(rulesRpc.listRules, this.#placed(options), options);
  }

  /** Give a daemon on another machine all the rules and `workflows`, as a text for each path. */
  sendRules(
    texts: Record<string, string>,
    options?: InWorkspace & { workflows?: Record<string, string> },
  ) {
    const ofKind = (kind: rules.RuleKind, files: Record<string, string> = {}) =>
      Object.entries(files).map(([path, text]) => ({ path, kind, text }));
    const files = [
      ...ofKind(rules.RuleKind.RULE, texts),
      ...ofKind(rules.RuleKind.WORKFLOW, options?.workflows),
    ];
    return this.channel.unary(rulesRpc.sendRules, { ...this.#placed(options), files }, options);
  }

  /** Switch a rule or a workflow on or off, by its path or its file's name. */
  async toggleRule(path: string, enabled: boolean, options?: InWorkspace): Promise<rules.Rule> {
    const request = { ...this.#placed(options), path, enabled };
    return (await this.channel.unary(rulesRpc.toggleRule, request, options)).rule!;
  }

  /** All the rules, and then each change to them or their toggles. */
  watchRules(options?: InWorkspace) {
    return this.channel.stream(rulesRpc.watchRules, this.#placed(options), options);
  }

  /** Turn a single file, where the rules folder belongs, into that folder. */
  convertRulesFile(options: InWorkspace & { path?: string; workflows?: boolean }) {
    const kind = options.workflows ? rules.RuleKind.WORKFLOW : rules.RuleKind.RULE;
    const request = { ...this.#placed(options), kind };
    return this.channel.unary(rulesRpc.convertRulesFile, request, options);
  }

  /** The enabled rules, or one workflow, as `text`. `omitted` lists what did not fit. */
  renderRules(
    options?: Options<
      rules.RenderRulesRequest,
      "workspace" | "model" | "maxTokens" | "workflow" | "paths"
    >,
  ) {
    return this.channel.unary(rulesRpc.renderRules, this.#placed(options), options);
  }
}
