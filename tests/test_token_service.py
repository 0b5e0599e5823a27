"""Batches and the cache of counts, through a daemon."""

import pytest


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5"])
def test_a_batch_counts_as_its_texts_do_with_and_without_the_cache(ctx, model):
    texts = ["hello world", "", "日本語のテキスト", "hello world", "x = 1\n" * 500]
    each = [ctx.count_text(text, model).tokens for text in texts]
    assert each[1] == 0 and each[4] > 1000
    for _ in range(2):
        batch = ctx.count_batch(texts, model)
        assert (list(batch.counts), batch.tokens) == (each, sum(each))
        ctx.clear_token_cache()
