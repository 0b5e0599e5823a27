import type { Importing } from "./importing.js";
import { Problem } from "./Problem.js";
import { href } from "./route.js";
import { once } from "./slips.js";

const IN_CODE = `from ctxd import Client

chat = Client().conversation("task-42")
fitted = chat.prepare(body)  # before each model call`;

/** How the files are getting on. It shows on every page. */
export function Imports({ importing, current }: { importing: Importing; current?: string }) {
  const { running, outcomes, dismiss } = importing;
  const shown = outcomes.filter(({ id, notes }) => !id || id !== current || notes?.length);
  if (!running && !shown.length) return null;
  return (
    <section class="imports" aria-label="Files being opened">
      <div>
        {shown.map(({ name, id, notes = [], error }, at) =>
          error ? (
            <Problem
              key={at}
              error={error.message.includes(name) ? error : new Error(`${name}: ${error.message}`)}
            />
          ) : (
            <p key={at} class="quiet">
              {id !== current && <a href={href({ conversation: id })}>Open {name}</a>}{" "}
              {notes.join(" ")}
            </p>
          ),
        )}
        {running && (
          <p class="quiet">
            <progress aria-label="Replaying its turns" value={running.done} /> {running.name}
          </p>
        )}
      </div>
      {!running && <button onClick={dismiss}>Hide</button>}
    </section>
  );
}

export function OpenFile({ importing }: { importing: Importing }) {
  const { fields, setFields, open, openSample } = importing;
  const field = (key: keyof typeof fields, label: string, placeholder: string) => (
    <label>
      {label}
      <input
        placeholder={placeholder}
        value={fields[key]}
        onInput={(event) => setFields({ ...fields, [key]: event.currentTarget.value })}
      />
    </label>
  );
  return (
    <section class="sheet">
      <h1>See what the model sees</h1>
      <p>
        Choose a conversation, drop a request file on this page, or{" "}
        <button class="primary" onClick={once(openSample)}>
          Open the sample
        </button>
      </p>
      <div class="card">
        <h2>Connect an agent</h2>
        <p>Start it through ctxd, and its conversations appear here as it works.</p>
        <pre>ctxd run -- claude # or codex, opencode, gemini, pi, aider</pre>
        <p>Or call ctxd from your own code.</p>
        <pre>{IN_CODE}</pre>
      </div>
      <div class="drop">
        <label>
          A request as JSON, or a log of Claude Code, Codex, Cline, Roo or Kilo
          <input
            type="file"
            multiple
            onChange={({ currentTarget }) => {
              open([...(currentTarget.files ?? [])]);
              currentTarget.value = "";
            }}
          />
        </label>
      </div>
      <div class="fields">
        {field("model", "Model", "The request's own")}
        {field("window", "Window, in tokens", "The model's own")}
      </div>
      <p class="quiet">
        The file is stored in the daemon's database as a conversation, until you delete it. If your
        settings choose a model to write summaries, that model may be sent part of it.
      </p>
    </section>
  );
}
