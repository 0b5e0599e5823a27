/** The files that a conversation's model has seen. */

import { type CallOptions, newRequestId, type Options } from "./channel.js";
import { InvalidArgument } from "./errors.js";
import * as pb from "./gen/ctxd/v1/file_context_pb.js";
import { utf8 } from "./json.js";
import { Offloading } from "./offload.js";

const rpc = pb.FileContextService.method;

const SOURCES = {
  read: pb.RecordSource.READ_TOOL,
  write: pb.RecordSource.WRITE_TOOL,
  edit: pb.RecordSource.DIFF_APPLY,
  mention: pb.RecordSource.MENTION,
};

export type FileState = "current" | "changed" | "deleted" | "evicted";
export type FileChange = { content: string | Uint8Array } | { deleted: true } | { movedTo: string };

export interface ContentOptions extends CallOptions {
  /** The whole file, for a daemon that cannot see it. */
  content?: string | Uint8Array;
}

export interface RecordFileOptions extends ContentOptions, Options<pb.RecordFileRequest, "callId"> {
  /** The first and the last line that were read, from 1. */
  lines?: { first: number; last?: number };
}

export class FileTracking extends Offloading {
  get #place() {
    return { conversationId: this.id, workspace: this.workspace };
  }

  /** Record what the agent has just done with a file. */
  async recordFile(
    path: string,
    source: keyof typeof SOURCES | pb.RecordSource = "read",
    options: RecordFileOptions = {},
  ): Promise<pb.FileStatus> {
    const number = typeof source === "number" ? source : SOURCES[source];
    if (!number) {
      const problem = `The source is one of ${Object.keys(SOURCES).join(", ")}.`;
      throw new InvalidArgument("INVALID_SOURCE", problem);
    }
    const [content, requestId] = [bytesOf(options), newRequestId()];
    const request = { ...options, ...this.#place, path, source: number, content, requestId };
    return (await this.channel.unary(rpc.recordFile, request, options)).file!;
  }

  /** Say that the agent is about to write a file, so that the change is not the user's. */
  async announceWrite(path: string, options: ContentOptions = {}): Promise<void> {
    const request = { ...this.#place, path, content: bytesOf(options) };
    await this.channel.unary(rpc.announceWrite, request, options);
  }

  /** Pass on a watcher's event, or the content of an unsaved buffer. */
  async reportFileChange(path: string, change?: FileChange, options?: CallOptions) {
    const request = { ...this.#place, path, change: change && changeField(change) };
    return (await this.channel.unary(rpc.reportFileChange, request, options)).file;
  }

  /** Whether the model's copy of each file still holds. */
  async fileStates(
    options?: Options<pb.GetFileStatesRequest, "paths">,
  ): Promise<Record<string, FileState>> {
    const { files } = await this.files(options);
    const word = (state: pb.FileState) => pb.FileState[state]?.toLowerCase() as FileState;
    return Object.fromEntries(files.map((file) => [file.path, word(file.state)]));
  }

  /** The tracked files, with their states, dates and lines. */
  files(options?: Options<pb.GetFileStatesRequest, "paths">) {
    return this.channel.unary(rpc.getFileStates, { ...options, ...this.#place }, options);
  }

  /** All the tracked files, and then those that change. */
  watchFiles(options?: CallOptions) {
    return this.channel.stream(rpc.watchFiles, this.#place, options);
  }

  /** The files that the user has changed since the last call. */
  takeRecentlyModified(options?: CallOptions): Promise<string[]> {
    return this.#take(pb.FileSet.RECENTLY_MODIFIED, options);
  }

  /** The files that the agent has written since the last call. */
  takeCheckpointPossible(options?: CallOptions): Promise<string[]> {
    return this.#take(pb.FileSet.CHECKPOINT_POSSIBLE, options);
  }

  /** A text for the model on what has changed since it saw it. Empty if nothing has. */
  async fileNotice(options?: Options<pb.GetFileNoticeRequest, "model" | "maxTokens">) {
    const request = { ...options, ...this.#place };
    return (await this.channel.unary(rpc.getFileNotice, request, options)).text;
  }

  /** Have `prepare` tell the model of each change once, at the end of the request. */
  async setFileNotices(enabled = true, options?: CallOptions): Promise<void> {
    await this.channel.unary(rpc.setFileNotices, { ...this.#place, enabled }, options);
  }

  async #take(set: pb.FileSet, options?: CallOptions): Promise<string[]> {
    const request = { ...this.#place, set, requestId: newRequestId() };
    return (await this.channel.unary(rpc.takeFileSet, request, options)).paths;
  }
}

function bytesOf({ content }: ContentOptions): Uint8Array | undefined {
  return content === undefined ? undefined : utf8(content);
}

function changeField(change: FileChange): pb.ReportFileChangeRequest["change"] {
  if ("content" in change) return { case: "content", value: utf8(change.content) };
  if ("movedTo" in change) return { case: "movedTo", value: change.movedTo };
  return { case: "deleted", value: change.deleted };
}
