"""The examples that bring their own data sets."""

import pytest

import airloom
from tests import needs


def run_example(name, folder):
    return airloom.run(needs.ROOT / "examples" / name, out=folder, hosts=1, progress=False, report=False)


def test_an_existing_project_learns_with_its_own_loop(tmp_path):
    needs.module("torch")
    assert run_example("torch_project", tmp_path).accuracy > 0.9


def test_only_the_adapters_of_a_pretrained_model_are_sent(tmp_path):
    for name in ("torch", "transformers", "peft", "datasets"):
        needs.module(name)
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    except OSError as error:
        pytest.skip(f"needs the pretrained model all-MiniLM-L6-v2: {error}")
    result = run_example("hf_adapters", tmp_path)
    assert result.model.weights.size == 6 * 2 * (2 * 4 * 384) + 3 * (
        384 + 1
    )  # two adapters a layer, and the head
    assert result.accuracy > 0.8
