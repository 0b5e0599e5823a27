"""Anchoring, against simulated providers and recorded conversations."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.accuracy import replayed_turns
from ctxd.errors import InvalidArgument
from ctxd.tokens.calibration import Calibration, Observation
from ctxd.tokens.usage import usage_in


def step(counted, reported, *, extends=True, new_turn=False, doubt=0):
    return Observation(counted, reported, extends, new_turn, doubt)


def learned(*observations, start=None):
    calibration = start or Calibration()
    for observed in observations:
        assert not calibration.is_truncated(observed)
        calibration = calibration.learn(observed)
    return calibration


def following(provider, counts):
    return learned(*(step(count, provider(count), doubt=count // 10) for count in counts))


def test_with_no_report_the_count_and_the_budget_stand():
    assert Calibration().predict(900, extends=False, new_turn=True) == 900
    assert Calibration().allowance(5000) == 5000


def test_the_next_count_is_the_report_plus_what_is_new():
    calibration = learned(step(50, 17_000))
    assert calibration.predict(50, extends=True, new_turn=False) == 17_000
    assert calibration.predict(2050, extends=True, new_turn=False) == 19_000


@pytest.mark.parametrize("offset", [0, 12_000])
@pytest.mark.parametrize("scale", [0.55, 1, 1.3, 2])
def test_an_offset_and_a_scale_carry_across_a_cut_and_a_restart(offset, scale):
    def provider(count):
        return offset + round(scale * count)

    stored = msgspec.msgpack.encode(following(provider, range(1000, 60_000, 3000)))
    calibration = msgspec.msgpack.decode(stored, type=Calibration)
    after_cut = calibration.predict(9000, extends=False, new_turn=False)
    assert after_cut == pytest.approx(provider(9000), rel=0.01)
    for budget in (40_000, 100_000, 400_000):
        assert 0.85 * budget <= provider(calibration.allowance(budget)) <= budget


@pytest.mark.parametrize("provider", [lambda n: n + 6000, lambda n: round(n * 1.3)])
@pytest.mark.parametrize("budget", [15_000, 100_000])
def test_one_report_is_safe_whether_its_excess_is_an_offset_or_a_scale(provider, budget):
    allowance = following(provider, [20_000]).allowance(budget)
    assert 0.55 * budget <= provider(allowance) <= budget


def test_a_reminder_is_not_taken_for_a_scale():
    calibration = learned(step(1000, 1000), step(4000, 4000), step(4500, 5400), step(7000, 7900))
    assert calibration.predict(27_000, extends=True, new_turn=False) == 27_900


def hiding_reasoning(counted):
    """A turn of steps that each hide 1,000 tokens of reasoning."""
    return [step(counted + 100 * n, counted + 1100 * n, new_turn=not n) for n in range(9)]


def test_a_fall_at_a_new_turn_is_predicted_for_a_model_known_to_drop_reasoning():
    calibration = learned(*hiding_reasoning(2000), start=Calibration.for_model("gpt-5.4"))
    assert calibration.predict(3000, extends=True, new_turn=False) == 11_000
    assert calibration.predict(3000, extends=True, new_turn=True) == 3000


def test_a_fall_at_a_new_turn_is_learned_for_any_other_model():
    calibration = learned(*hiding_reasoning(2000), start=Calibration.for_model("qwen3"))
    assert calibration.predict(3000, extends=True, new_turn=True) == 11_000
    calibration = learned(*hiding_reasoning(3000), start=calibration)
    assert calibration.predict(4000, extends=True, new_turn=True) == 4000


@pytest.mark.parametrize("doubt", [0, 2000, None])
def test_a_report_far_below_what_was_sent_is_flagged_and_not_learned(doubt):
    for calibration in (Calibration(), learned(step(3000, 3000))):
        observed = step(20_000, 4096, doubt=doubt)
        assert calibration.is_truncated(observed)
        assert calibration.learn(observed) == calibration


def test_a_report_that_stops_growing_is_flagged_before_it_is_far_below():
    calibration = following(lambda n: round(0.8 * n), [2000, 3500, 5000])
    assert calibration.is_truncated(step(6000, 4096, doubt=600))
    assert not calibration.is_truncated(step(6000, 4800, doubt=600))


def test_a_cautious_estimate_is_learned_and_an_exact_count_is_believed():
    assert learned(step(10_000, 5500, doubt=1000)).allowance(11_000) > 18_000
    assert Calibration().is_truncated(step(10_000, 5500, doubt=0))


def test_a_guess_at_a_remote_file_is_not_taken_for_truncation():
    assert learned(step(500, 500), step(15_600, 900, doubt=3000)).reported == 900


def test_a_wild_report_is_forgotten_at_the_next_sane_one():
    sane = [step(count, count * 8 // 10, doubt=count // 10) for count in (5000, 9000, 14_000)]
    calibration = learned(*sane[:2], step(12_000, 900_000, doubt=1200))
    assert calibration.allowance(40_000) < 10_000
    assert learned(sane[2], start=calibration).allowance(40_000) == pytest.approx(48_500, rel=0.02)


def test_a_report_of_nothing_is_neither_flagged_nor_learned():
    calibration = learned(step(5000, 6000))
    assert learned(step(7000, 0), start=calibration) == calibration


SIZES = st.integers(0, 3000) | st.integers(0, 2**31)
OBSERVATIONS = st.builds(Observation, SIZES, SIZES, st.booleans(), st.booleans(), st.none() | SIZES)


@given(st.lists(OBSERVATIONS, max_size=12), st.integers(1000, 2_000_000), st.booleans())
def test_no_reports_make_an_allowance_overflow(observations, budget, extends):
    calibration = Calibration()
    for observed in observations:
        calibration = calibration.learn(observed)
    allowance = calibration.allowance(budget)
    assert 0 <= allowance <= 4 * budget
    if allowance:
        assert calibration.predict(allowance, extends=extends, new_turn=False) <= budget


def test_recorded_conversations_are_predicted_and_never_flagged(shared):
    turns = list(replayed_turns())
    close = sum(abs(turn.predicted / turn.observed.reported - 1) <= 0.01 for turn in turns)
    assert close >= 0.95 * len(turns) > 0
    assert not any(turn.flagged for turn in turns)


ANTHROPIC = {"input_tokens": 3, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 100}


@pytest.mark.parametrize(
    "usage",
    [
        ANTHROPIC,
        {"type": "message_start", "message": {"usage": ANTHROPIC}},
        {"input_tokens": 123.0, "cache_read_input_tokens": None},
        {"usage": {"inputTokens": 3, "cacheReadInputTokens": 100, "cacheWriteInputTokens": 20}},
        {"usage": {"prompt_tokens": 123, "prompt_tokens_details": {"cached_tokens": 100}}},
        {"prompt_tokens": 123, "cache_read_input_tokens": 100},
        {
            "response": {
                "usage": {"input_tokens": 123, "input_tokens_details": {"cached_tokens": 9}}
            }
        },
        {"usageMetadata": {"promptTokenCount": 123, "cachedContentTokenCount": 100}},
        {"usage_metadata": {"prompt_token_count": 123}},
        {"message": {"role": "assistant"}, "response": "Hi", "prompt_eval_count": 123},
    ],
)
def test_usage_is_read_with_cached_tokens_counted_once(usage):
    assert usage_in(usage).tokens == 123


@pytest.mark.parametrize(
    ("usage", "reason"),
    [
        ({}, "UNKNOWN_USAGE"),
        ([123], "UNKNOWN_USAGE"),
        ({"usage": None}, "UNKNOWN_USAGE"),
        ({"output_tokens": 5}, "UNKNOWN_USAGE"),
        ({"input_tokens": -1}, "MALFORMED_USAGE"),
        ({"input_tokens": True}, "MALFORMED_USAGE"),
        ({"input_tokens": 10**30}, "MALFORMED_USAGE"),
        ({"input_tokens": 1, "cache_read_input_tokens": "9"}, "MALFORMED_USAGE"),
    ],
)
def test_other_usage_is_refused(usage, reason):
    with pytest.raises(InvalidArgument) as raised:
        usage_in(usage)
    assert raised.value.reason == reason
