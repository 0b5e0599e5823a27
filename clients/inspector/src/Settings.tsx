import { SettingsService, SizeMode, type SizePolicy } from "ctxd-client/v1/settings";
import { useEffect, useState } from "preact/hooks";
import { ctx } from "./daemon.js";
import { useAction, useLoad } from "./loading.js";
import { Problem } from "./Problem.js";

const POLL_MS = 2000;
const service = ctx.service(SettingsService);

type Edits = Partial<Omit<SizePolicy, `$${string}`>>;
type KeysOf<T> = { [K in keyof Edits]-?: NonNullable<Edits[K]> extends T ? K : never }[keyof Edits];

export function Settings() {
  const [text, setText] = useState(false);
  return (
    <section class="sheet">
      <h1>Context settings</h1>
      <nav class="tabs" aria-label="What the settings are for">
        <button aria-current={!text} onClick={() => setText(false)}>
          Conversations
        </button>
        <button aria-current={text} onClick={() => setText(true)}>
          Terminal and log text
        </button>
      </nav>
      <PolicyForm key={text} text={text} />
      <p class="quiet">
        These are saved in the daemon's settings file, and apply to the next call. A provider's or a
        model's own table there comes first.
      </p>
    </section>
  );
}

function PolicyForm({ text }: { text: boolean }) {
  const scope = { text };
  const [saved, setSaved] = useState<{ notice: string }>();
  const [stored, setStored] = useState<SizePolicy>();
  // The file may change under the form. A save drops the poll that is on its way.
  const loaded = useLoad(
    (signal) => service.getSizePolicy({ scope }, { signal }),
    [saved],
    POLL_MS,
  );
  useEffect(() => setStored(loaded.value?.policy), [loaded.value]);
  // Only what the user changes is written, so that the rest keeps following the defaults.
  const [edits, setEdits] = useState<Edits>({});
  // A number stays as it is typed: "12.0" may be on its way to "12.05".
  const [typed, setTyped] = useState<Record<string, string>>({});
  const action = useAction();
  if (!stored) return <Problem error={loaded.error} />;
  const policy = { ...stored, ...edits };
  const isFixed = policy.mode === SizeMode.FIXED;
  const edit = (more: Edits) => setEdits({ ...edits, ...more });

  const save = (values: Edits, resetFirst: boolean) =>
    action.run(async () => {
      const { policy } = await service.updateSizePolicy({ scope, policy: values, resetFirst });
      setStored(policy);
      setSaved({ notice: resetFirst ? "The defaults are back." : "Saved." });
      setEdits({});
      setTyped({});
    });

  const amount = (key: KeysOf<number>, label: string, min = 0, max = 1e9, disabled = false) => (
    <input
      type="number"
      required
      aria-label={label}
      {...{ min, max, disabled }}
      step={key === "percentage" ? "any" : 1}
      value={typed[key] ?? stored[key]}
      onInput={({ currentTarget: { value } }) => {
        setTyped({ ...typed, [key]: value });
        edit({ [key]: Number(value) });
      }}
    />
  );
  const field = (key: KeysOf<number>, label: string, max?: number) => (
    <label>
      {label}
      {amount(key, label, 0, max)}
    </label>
  );
  const toggle = (key: KeysOf<boolean>, label: string) => (
    <label>
      <input type="checkbox" checked={policy[key]} onChange={() => edit({ [key]: !policy[key] })} />
      {label}
    </label>
  );
  const choice = (mode: SizeMode, label: string) => (
    <label>
      <input
        type="radio"
        name="mode"
        checked={policy.mode === mode}
        onChange={() => edit({ mode })}
      />
      {label}
    </label>
  );

  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        save(edits, false);
      }}
    >
      <fieldset>
        <legend>Context window size</legend>
        <div>{choice(SizeMode.AUTO, "Auto")}</div>
        {!text && <div>{choice(SizeMode.ECONOMY, "Economy: also cut when that is cheaper")}</div>}
        <div>
          {choice(SizeMode.FIXED, "Fixed")}
          {amount("fixedTokens", "Fixed tokens", 1, undefined, !isFixed || !!policy.fixedLines)}
          tokens
          {text && (
            <>
              <span>or, if not 0,</span>
              {amount("fixedLines", "Fixed lines", 0, undefined, !isFixed)}
              lines
            </>
          )}
        </div>
        <div>
          {choice(SizeMode.PERCENTAGE, "Percentage")}
          {amount("percentage", "Share of the limit", 1, 100, policy.mode !== SizeMode.PERCENTAGE)}
          <span>% of the model's limit</span>
        </div>
        <div>{toggle("truncate", "Cut what is over this size")}</div>
      </fieldset>
      {text && (
        <fieldset>
          <legend>Include in context</legend>
          <div>{toggle("includeSystemPrompt", "System prompt")}</div>
          <div>{toggle("includeWorkingDirectory", "Working directory")}</div>
          <div>{toggle("includePrivilegeLevel", "Privilege level")}</div>
        </fieldset>
      )}
      <fieldset>
        <legend>Advanced</legend>
        <div class="fields">
          {text && field("minLines", "Min lines", 1000)}
          {text && field("maxLines", "Max lines")}
          {field("minTokens", "Min tokens")}
          {field("maxTokens", "Max tokens")}
        </div>
        <p class="quiet">A maximum of 0 is no bound.</p>
      </fieldset>
      <Problem error={action.error ?? loaded.error} />
      <footer>
        <button type="button" onClick={() => save({}, true)}>
          Reset to defaults
        </button>
        <button class="primary">Save</button>
        <span role="status">{!Object.keys(edits).length && !action.error && saved?.notice}</span>
      </footer>
    </form>
  );
}
