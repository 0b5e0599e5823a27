import { useEffect, useState } from "preact/hooks";
import { useAction } from "./loading.js";
import { Problem } from "./Problem.js";
import { replay } from "./replay.js";
import { go } from "./route.js";

/** Takes a file that is dropped anywhere on the page, which a browser would otherwise open. */
export function useFileImport() {
  const [fields, setFields] = useState({ model: "", window: "" });
  const [progress, setProgress] = useState(0);
  const [opened, setOpened] = useState({ id: "", notes: [] as string[] });
  const { run, busy, error } = useAction();

  function open(file: File | undefined) {
    if (!file) return;
    go({});
    const options = { model: fields.model.trim(), window: Number(fields.window) };
    run(async () => {
      const stored = await replay(file, options, setProgress);
      setOpened(stored);
      go({ conversation: stored.id });
    });
  }

  useEffect(() => {
    const take = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      if (event.type === "drop") open(event.dataTransfer.files[0]);
    };
    addEventListener("dragover", take);
    addEventListener("drop", take);
    return () => {
      removeEventListener("dragover", take);
      removeEventListener("drop", take);
    };
  });
  return { fields, setFields, progress, busy, error, open, opened };
}

export function OpenFile({ importing }: { importing: ReturnType<typeof useFileImport> }) {
  const { fields, setFields, progress, busy, error, open } = importing;
  return (
    <section class="sheet">
      <h1>See what the model sees</h1>
      <p>Choose a conversation, or drop a request file on this page.</p>
      <div class="drop">
        <label>
          A request as JSON, or a log of Claude Code, Codex, Cline, Roo or Kilo
          <input
            type="file"
            disabled={busy}
            onChange={({ currentTarget }) => {
              open(currentTarget.files?.[0]);
              currentTarget.value = "";
            }}
          />
        </label>
        {busy && <progress aria-label="Replaying its turns" value={progress} />}
      </div>
      <Problem error={error} />
      <div class="fields">
        <label>
          Model
          <input
            placeholder="The request's own"
            value={fields.model}
            onInput={(event) => setFields({ ...fields, model: event.currentTarget.value })}
          />
        </label>
        <label>
          Window, in tokens
          <input
            type="number"
            min="1"
            placeholder="The model's own"
            value={fields.window}
            onInput={(event) => setFields({ ...fields, window: event.currentTarget.value })}
          />
        </label>
      </div>
      <p class="quiet">
        The file is stored in the daemon's database as a conversation, until you delete it. If your
        settings choose a model to write summaries, that model may be sent part of it.
      </p>
    </section>
  );
}
