import type { Conversation } from "ctxd-client/browser";
import { FileState, RecordSource } from "ctxd-client/v1/file_context";
import { useLoad } from "./loading.js";
import { Problem } from "./Problem.js";
import { named, time } from "./words.js";

const POLL_MS = 1000;

const MEANINGS: Partial<Record<FileState, string>> = {
  [FileState.CURRENT]: "The model's copy matches the file.",
  [FileState.CHANGED]: "The file differs from the model's copy.",
  [FileState.DELETED]: "The file has gone.",
  [FileState.EVICTED]: "The model's copy has left the window.",
};

export function Files({ chat }: { chat: Conversation }) {
  const { value, error } = useLoad((signal) => chat.files({ signal }), [], POLL_MS);
  if (!value || error) return <Problem error={error} />;
  if (!value.files.length) return <p class="quiet">The host has recorded no files.</p>;
  return (
    <section class="card scrolls" tabIndex={0} aria-label="Tracked files">
      <table>
        <caption class="quiet">{value.workspace}</caption>
        <thead>
          <tr>
            <th>File</th>
            <th>State</th>
            <th>Last event</th>
            <th>Last seen by the agent</th>
          </tr>
        </thead>
        <tbody>
          {value.files.map(({ path, movedTo, state, source, readTime }) => (
            <tr key={path} class={named(FileState, state)}>
              <td>{movedTo ? `${path} → ${movedTo}` : path}</td>
              <td>
                <span class="badge">{named(FileState, state)}</span>{" "}
                <span class="quiet">{MEANINGS[state]}</span>
              </td>
              <td data-label="Last event">{named(RecordSource, source)}</td>
              <td data-label="Last seen by the agent">{time(readTime)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
