from dataclasses import replace

import pytest

import costtui as ct
from tests.relations.presets import call_each, preset

torch = pytest.importorskip("torch")


def test_the_sparse_layer_with_all_features_equals_the_dense_layer():
    with preset("sparse_ffn") as module:
        every = module.SHAPE.features
        dense = module.dense()()
        torch.testing.assert_close(module.sequence(every).call(), dense)
        torch.testing.assert_close(module.token(every).call(), dense[-1])
        deviations = [module.sequence(k).figures["deviation"] for k in module.SIZES]
    assert deviations == sorted(deviations, reverse=True)
    assert deviations[0] > 0.1


def test_both_retrievals_find_the_same_features_and_the_figures_describe_them():
    with preset("sparse_ffn") as module:
        results, figures = call_each(module.study), module.token(100).figures
        with pytest.raises(ct.Skip, match="2560 features"):
            module.token(5000)
        with pytest.raises(ct.InputError, match="not one of matvec, by_feature"):
            module.retrieval(100, "matmul")
    features = results["retrieval matvec"][1].sort().values
    assert torch.equal(features, results["retrieval by_feature"][1].sort().values)
    assert figures == {
        "hits": 100,
        "density": 0.039,
        "lowest": features[0],
        "highest": features[-1],
        "mean_gap": pytest.approx(features.diff().float().mean(), abs=0.01),
    }


def test_the_parts_of_the_forward_budget_compose_to_its_whole():
    with preset("forward_budget") as module:
        results = call_each(module.study)
        logits = module._decoder().logits(results["layers in_turn"])
    probabilities, ids = results["forward"]
    torch.testing.assert_close(logits.softmax(-1).gather(1, ids), probabilities)
    assert not torch.equal(results["layers in_turn"], results["layers repeated"])
    assert results["layer"].shape == results["allocation"].shape == (1, 16, 256)


def test_the_decoder_is_causal_and_its_full_size_is_that_of_gemma_3_4b():
    from costtui.presets._workloads import decoder

    small = decoder.build(decoder.Shape(1, 16, 32, 2, 1, 8, vocabulary=50), "cpu")
    first, second = (small.layers[0](*small.embed(torch.tensor([[1, 2, n]]))) for n in (3, 4))
    torch.testing.assert_close(first[:, :2], second[:, :2])
    assert not torch.allclose(first[:, 2], second[:, 2])

    one_layer = decoder.build(replace(decoder.GEMMA_3_4B, layers=1), "meta")
    layer = sum(weight.numel() for weight in one_layer.layers.parameters())
    assert 34 * layer + one_layer.table.weight.numel() == pytest.approx(3.88e9, rel=0.001)


def test_the_forward_budget_takes_a_hugging_face_folder_and_a_prompt(tmp_path):
    transformers = pytest.importorskip("transformers")
    tokenizers = pytest.importorskip("tokenizers")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "to": 1, "be": 2}, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(tmp_path)
    config = transformers.GPT2Config(vocab_size=20, n_positions=40, n_embd=8, n_layer=3, n_head=2)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)

    with preset("forward_budget", model=str(tmp_path), prompt="to be or") as module:
        results = call_each(module.study)
        assert module.study._cases["whole"]._axes["tokens"].values == [3, 16, 32, 40]
    assert {"wte", "h.0", "h.0.attn", "lm_head", "layers_in_turn"} <= set(results)
    assert results["h.0.mlp"].shape == (1, 3, 8)
    torch.testing.assert_close(results["softmax_top_k"], results["whole"])

    with pytest.raises(ct.InputError, match="no such folder"):
        preset("forward_budget", model=str(tmp_path / "absent")).__enter__()
    (tmp_path / "config.json").unlink()
    with pytest.raises(ct.InputError, match="--set model="):
        preset("forward_budget", model=str(tmp_path)).__enter__()


def test_the_detector_finds_each_planted_burst_and_nothing_else():
    from costtui.presets._workloads import loudness

    found = loudness.detect(loudness.recording(200, "cpu")).nonzero().flatten().tolist()
    middles = [window + loudness.WINDOW_SECONDS / 2 for window in found]
    assert middles == pytest.approx([11.5, 51.5, 91.5, 131.5, 171.5], abs=1)


def test_the_loudness_of_a_sine_is_its_amplitude_over_root_two():
    from costtui.presets._workloads import loudness

    frames = loudness.windows(3 * torch.sin(torch.arange(8 * loudness.SAMPLE_RATE) * 0.1))
    assert frames.shape == (4, 80_000)
    assert loudness.smooth(loudness.rms(frames)).tolist() == pytest.approx([2.121] * 4, rel=1e-3)


def test_on_a_cpu_the_audio_cases_that_need_a_gpu_are_skipped():
    with preset("torch_audio") as module:
        results = call_each(module.study)
        with pytest.raises(ct.Skip, match="GB of memory"):
            module.pipeline(1e9)
    skipped = {label.split()[0] for label, result in results.items() if isinstance(result, str)}
    assert skipped == {"upload", "read_back", "rectify"}
    assert torch.equal(results["peaks"], results["pipeline"])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_good_and_bad_habits_compute_the_same(device):
    from costtui.presets._workloads import loudness

    with preset("torch_audio") as module:
        module._on_gpu = lambda seconds: loudness.recording(seconds, device)
        assert module.read_back("at_once")() == module.read_back("by_item")()
        assert module.rectify(10, "device")() == module.rectify(10, "numpy")()
        if device == "cuda":
            assert torch.equal(module.upload(10, "pinned")(), module.upload(10, "pageable")())


@pytest.mark.parametrize(
    "name, case", [("torch_launch", "scale_and_squash"), ("jax_dispatch", "loop")]
)
def test_a_mistyped_mode_is_refused(name, case):
    with preset(name) as module, pytest.raises(ct.InputError, match="'scna' is not one of"):
        getattr(module, case)(16, "scna")
