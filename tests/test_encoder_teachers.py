"""With sentence-transformers, on a tiny random model that is built here."""

import json

import numpy as np
import pytest

from paravec_jax import DANEncoder, ParavecError
from paravec_jax.estimators.teachers import TeacherRunner, load_teacher
from paravec_jax.options.encoder import EncoderOptions

pytestmark = pytest.mark.slow

TOKENS = "[PAD] [UNK] [CLS] [SEP] [MASK] : query passage cat dog bird refund ##s".split()


@pytest.fixture
def teacher_directory(tmp_path):
    sentence_transformers = pytest.importorskip("sentence_transformers")
    import transformers

    config = transformers.BertConfig(
        vocab_size=len(TOKENS),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=16,
    )
    transformers.set_seed(0)
    transformers.BertModel(config).save_pretrained(tmp_path / "bert")
    tokenizer = transformers.BertTokenizer({token: i for i, token in enumerate(TOKENS)})
    tokenizer.save_pretrained(tmp_path / "bert")
    prompts = {"query": "query: ", "passage": "passage: "}
    model = sentence_transformers.SentenceTransformer(str(tmp_path / "bert"), prompts=prompts)
    model.max_seq_length = 8
    model.save(str(tmp_path / "teacher"), create_model_card=False)
    return tmp_path / "teacher"


def test_prompts_length_limit_and_words_are_the_teachers(teacher_directory):
    from sentence_transformers import SentenceTransformer

    model, text = SentenceTransformer(str(teacher_directory)), "cats dog bird cat dog"
    teacher = load_teacher(EncoderOptions(teacher_model=teacher_directory))
    assert teacher.list_words() == ["query", "passage", "cat", "dog", "bird", "refund"]
    assert teacher.truncate([text, "dog \ud800"]) == ["cats dog bird", "dog ?"]
    runner = TeacherRunner(teacher)
    documents, queries = runner.embed(["cats dog bird"]), runner.embed([text], is_query=True)
    np.testing.assert_allclose(documents, model.encode([f"passage: {text}"]), atol=1e-5)
    np.testing.assert_allclose(queries, model.encode([f"query: {text}"]), atol=1e-5)

    encoder = DANEncoder(teacher_model=teacher_directory).fit([text, "dog dog", "a bird"])
    assert encoder.options_.query_prompt == "query: " and encoder.query_map_ is not None
    assert encoder.transform(["refund"]).any()


def test_code_in_a_model_directory_is_not_run(teacher_directory, tmp_path):
    (teacher_directory / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    modules = json.loads((teacher_directory / "modules.json").read_text())
    modules[1]["type"] = "custom.Pooling"
    (teacher_directory / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(ParavecError, match="own code must be loaded by you"):
        DANEncoder(teacher_model=teacher_directory).fit(["cat"])
    assert not (tmp_path / "ran").exists()


def test_a_missing_model_names_the_remedy(teacher_directory):
    with pytest.raises(ParavecError, match=r"(?s)Could not load teacher_model=.*or its directory"):
        DANEncoder(teacher_model=teacher_directory / "absent").fit(["cat"])
