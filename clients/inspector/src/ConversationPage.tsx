import { NotFound, Unavailable } from "ctxd-client/browser";
import { Accuracy, type Report } from "ctxd-client/v1/report";
import { useEffect, useMemo, useState } from "preact/hooks";
import { Actions } from "./Actions.js";
import { Chart } from "./Chart.js";
import { CondensationPanel, useCondensation } from "./Condensation.js";
import { ctx } from "./daemon.js";
import { Files } from "./Files.js";
import { useAction } from "./loading.js";
import { Messages } from "./Messages.js";
import { Legend, Meter } from "./Meter.js";
import { Money } from "./Money.js";
import { Offloaded } from "./Offloaded.js";
import { isShown, PastTurn, usePastTurn } from "./PastTurn.js";
import { Problem } from "./Problem.js";
import { FILE_PREFIX, UNFINISHED_PREFIX } from "./replay.js";
import { go, href } from "./route.js";
import { useStory } from "./story.js";
import { Trace } from "./Trace.js";
import { named, number, plural } from "./words.js";

const TABS = { messages: "Messages", offloaded: "Offloaded", files: "Files" };

interface Props {
  id: string;
  tab?: string;
  /** The revision of the past turn to show, or zero. */
  turn: number;
  onReport: (report?: Report) => void;
}

export function ConversationPage({ id, tab = "messages", turn, onReport }: Props) {
  const chat = useMemo(() => ctx.conversation(id), [id]);
  const [changes, setChanges] = useState(0);
  const [phrase, setPhrase] = useState("");
  const { value: story, error } = useStory(chat, changes);
  const condensation = useCondensation(chat, story?.revisions);
  const past = usePastTurn(id, turn, story?.now.revision);
  const action = useAction();
  useEffect(() => {
    onReport(story?.now.report);
    return () => onReport(undefined);
  }, [story?.now]);

  if (error instanceof NotFound || !story) return <Problem error={error} />;
  const { report, revision } = story.now;
  const created = story.revisions[0]?.time;
  const refusal = story.marks.refusals.at(-1);
  const shown = past.value?.report ?? report;
  const change = (work: () => Promise<unknown>) =>
    action.run(() => work().finally(() => setChanges((count) => count + 1)));

  function choose(chosen: number) {
    setPhrase("");
    go(chosen ? { conversation: id, turn: String(chosen) } : { conversation: id });
  }

  function view() {
    if (phrase.trim()) return <Trace {...{ chat, phrase, revision }} onTurn={choose} />;
    if (tab === "files") return <Files chat={chat} />;
    if (tab === "offloaded") return <Offloaded key={created} chat={chat} revision={revision} />;
    if (turn && !isShown(past.value)) return null;
    return <Messages key={`${created} ${turn}`} {...{ chat, revision, turn }} report={shown} />;
  }

  return (
    <>
      <header>
        <h1 title={id}>{id}</h1>
        <span class="quiet">
          {report && `${report.model || "unknown model"} · `}
          {report && plural(story.revisions.at(-1)?.messages ?? 0, "message")}
        </span>
        <Actions {...{ chat, condensation, change }} marks={story.marks} canCondense={!!report} />
      </header>
      {id.startsWith(FILE_PREFIX) && (
        <p class="quiet">A copy of your file. It stays in ctxd's database until you delete it.</p>
      )}
      {id.startsWith(UNFINISHED_PREFIX) && (
        <p class="problem">
          This replay has not finished, so it has only part of the file. If it was interrupted,
          delete it and open the file again.
        </p>
      )}
      <Problem error={action.error ?? (error instanceof Unavailable ? undefined : error)} />
      {!report && refusal && <p class="problem">Its first turn was refused: {refusal.message}</p>}
      {report && shown && (
        <div class="overview">
          <Usage report={shown} turn={past.value?.number} />
          <Chart story={story} report={report} turn={turn} onTurn={choose} />
        </div>
      )}
      <CondensationPanel condensation={condensation} onCancel={() => change(condensation.cancel)} />
      {turn > 0 && <PastTurn id={id} past={past} revision={revision} onLeave={() => choose(0)} />}
      <div class="toolbar">
        <input
          type="search"
          aria-label="Trace a phrase"
          placeholder="Trace a phrase: does the model still see it?"
          value={phrase}
          onInput={(event) => setPhrase(event.currentTarget.value)}
        />
        <nav class="tabs" aria-label="Views" onClick={() => setPhrase("")}>
          {Object.entries(TABS).map(([key, label]) => (
            <a
              key={key}
              href={href({ conversation: id, tab: key })}
              aria-current={key === tab && !phrase.trim()}
            >
              {label}
            </a>
          ))}
        </nav>
      </div>
      {view()}
    </>
  );
}

function Usage({ report, turn }: { report: Report; turn?: number }) {
  const { tokensAfter, meter, budget, accuracy } = report;
  return (
    <section class="card usage" aria-label="The window">
      <p>
        <b class="figure">{number(tokensAfter)}</b> of {number(budget?.tokens ?? 0)} tokens{" "}
        <span class="quiet">
          · {turn ? `at turn ${number(turn)}` : named(Accuracy, accuracy)}
          {budget?.isGuess && " · the budget is a guess"}
        </span>
      </p>
      <Meter meter={meter} tokens={tokensAfter} budget={budget?.tokens ?? 0} />
      <Legend meter={meter} tokens={tokensAfter} />
      <Money report={report} />
    </section>
  );
}
