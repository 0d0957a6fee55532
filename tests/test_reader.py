import pandas as pd
import pytest
import torch
from datasets import Dataset

from robustqa import InputError, Reader
from tests.test_checkpoints import FORMAT_1
from tests.tiny import SAMPLE, sample

ROWS = [{"question": e.question, "context": e.context, "answer": e.answers[0].text} for e in sample()[:6]]


@pytest.fixture
def reader(qa_model):
    return Reader.from_pretrained(qa_model, precision="fp32")


@pytest.mark.parametrize("context", ["Lena sings in Ghent", "a\r\n\r\n  river   town ", "北京是首都", "river " * 400])
@pytest.mark.parametrize("question", ["Where?", "why " * 500])
def test_spans_are_exact_distinct_and_ranked(reader, question, context):
    spans = reader.answers(question, context, top_k=500)
    assert spans[0] == reader.answer(question, context)
    assert all(span.text and context[span.start : span.end] == span.text for span in spans)
    assert len({(span.start, span.end) for span in spans}) == len(spans)
    scores = [span.score for span in spans]
    assert scores == sorted(scores, reverse=True)
    assert 0 < sum(scores) <= 1 + 1e-9


def test_a_passage_is_tokenised_once_for_a_hundred_questions(reader):
    windower, seen = reader._task.windower, []
    tokenizer = windower.tokenizer

    class Spy:
        encode_special_tokens = True

        def encode_batch(self, texts, **options):
            seen.extend(texts)
            return tokenizer.encode_batch(texts, **options)

    windower.tokenizer = Spy()
    passage = "the river town " * 30
    assert len(reader.answer_batch({"question": f"{n}?", "context": passage} for n in range(100))) == 100
    for n in range(3):
        reader.answer(f"{n}?", passage)
    assert seen.count(passage) == 1


def test_bad_arguments(reader):
    assert reader.answer_batch([]) == []
    for call, message in [
        (lambda: reader.answer("Who?", " "), "example 0: context: the text is empty"),
        (lambda: reader.answer("", "text"), "question"),
        (lambda: reader.answers("Who?", "text", top_k=0), "top_k"),
        (lambda: reader.adapt([]), "none to adapt to"),
        (
            lambda: reader.adapt([{"question": "Who?", "context": "text", "answer": ""}]),
            "example 0: the answer is empty",
        ),
        (lambda: reader.adapt(ROWS, precision="bf16"), "chosen by from_pretrained"),
        (lambda: reader.adapt(ROWS, learning_rate=1), "learning_rate"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("model", ["qa_model", "plain_model", FORMAT_1])
def test_adapting_learns_the_examples_and_survives_saving(request, tmp_path, model):
    reader = Reader.from_pretrained(
        request.getfixturevalue(model) if isinstance(model, str) else model, precision="fp32"
    )
    random_state = torch.get_rng_state()
    reader.adapt(ROWS, lr=0.02, num_epochs=120, train_layers=None)
    assert torch.equal(torch.get_rng_state(), random_state)
    spans = reader.answer_batch(ROWS)
    assert sum(span.text == row["answer"] for span, row in zip(spans, ROWS, strict=True)) >= 5
    reader.save_pretrained(tmp_path / "saved")
    reloaded = Reader.from_pretrained(tmp_path / "saved", precision="fp32")
    reloaded.save_pretrained(tmp_path / "saved")  # over the files that it was loaded from
    assert reloaded.answer_batch(ROWS) == spans


def test_adapting_to_a_file(reader):
    before = reader.answer_batch(ROWS)
    assert reader.adapt(SAMPLE / "indomain_train" / "almanac.json").answer_batch(ROWS) != before


def test_frames_and_datasets_are_rows(reader):
    expected = reader.answer_batch(ROWS)
    frame = pd.DataFrame(ROWS).rename(columns={"question": "Asked", "context": "Passage"})
    assert reader.answer_batch(frame, question_column="asked") == expected
    assert reader.answer_batch(row | {"passage": 1, "id": [2], "answers": {}} for row in ROWS) == expected
    assert reader.answer_batch(Dataset.from_list(ROWS)) == expected
    assert reader.answer_batch(frame[:0], question_column="asked") == []
    assert reader.adapt(frame, question_column="asked").answer_batch(ROWS) != expected


def test_a_dataset_name_picks_its_head():
    reader = Reader.from_pretrained(FORMAT_1)
    default, unknown, own = (reader.answer_batch(ROWS, dataset=name) for name in (None, "other", "repairs"))
    assert default == unknown != own


def test_a_plain_encoder_must_be_adapted_first(plain_model):
    with pytest.raises(InputError, match="adapt"):
        Reader.from_pretrained(plain_model).answer("Who?", "Lena")


def test_mended_answers_are_counted_aloud(qa_model, caplog):
    row = {"question": "Who?", "context": "Lena  sings", "answer": "lena sings"}
    Reader.from_pretrained(qa_model).adapt([row], max_steps=0)
    assert "answers to 1 questions" in caplog.text
