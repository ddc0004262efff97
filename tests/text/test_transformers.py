"""Frozen encoders, adapters and trained classifiers, against transformers and peft themselves."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from text_models import LIMIT, save_model, tickets
from torch.nn import functional
from torch.testing import assert_close

import uqbench
from uqbench import InputError
from uqbench.model.text import tokens_for

TEXTS = ["refund", "why is my parcel late please help", "", "card " * 100, "locked 🙂\naccount"]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def fit(method, network, steps=2, **options):
    settings = {"steps": steps} if method == "map" else {}
    return uqbench.fit(
        method, tickets(), target="intent", network=network, settings=settings, **options
    )


def theirs(kind, source, texts=TEXTS):
    """The model of transformers, and its inputs."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    inputs.pop("token_type_ids", None)
    return getattr(transformers, kind).from_pretrained(source).eval(), inputs


def pooled(model, inputs):
    mask = inputs["attention_mask"][..., None]
    mean = (model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)
    return mean / mean.square().mean(1, keepdim=True).sqrt()


def network_and_tokens(model, texts=TEXTS):
    network = model.method.problem.network
    return network, tokens_for(network, model.preprocessor.read(texts).inputs)[0].float()


def test_frozen_features_are_the_mean_of_the_hidden_states(encoder):
    network, x = network_and_tokens(fit("map", f"hf:{encoder}"))
    assert_close(network.encode(x), pooled(*theirs("AutoModel", encoder)))


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta", "gpt2"])
def test_a_classifier_predicts_as_in_transformers(architecture):
    labels = ("LOGIN", "BILLING", "DELIVERY")
    folder = save_model("model", labels, architecture=architecture)
    result = fit("pretrained", f"hf:{folder}").predict(TEXTS)
    model, inputs = theirs("AutoModelForSequenceClassification", folder)
    assert_close(result.mean.float(), model(**inputs).logits.softmax(1))
    assert result.classes == labels


@pytest.mark.parametrize("copies", [1, 60], ids=["kept", "recomputed"])
def test_adapters_have_the_outputs_and_gradients_of_peft(encoder, copies):
    import peft

    network, x = network_and_tokens(fit("map", f"lora:{encoder}"), TEXTS * copies)
    model, inputs = theirs("AutoModel", encoder, TEXTS * copies)
    model.pooler = None
    config = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
    model = peft.get_peft_model(model, config).eval()
    head = torch.nn.Linear(16, 3)
    trained = [
        weight for weight in (*model.parameters(), *head.parameters()) if weight.requires_grad
    ]
    weights = (0.2 * torch.randn(2, network.size)).requires_grad_()
    torch.nn.utils.vector_to_parameters(weights.detach()[1], trained)
    ours, expected = network(weights, x)[1], head(pooled(model, inputs))
    assert_close(ours, expected)
    (gradient,) = torch.autograd.grad(ours.square().mean(), weights)
    parts = torch.autograd.grad(expected.square().mean(), trained)
    assert_close(gradient[1], torch.cat([part.flatten() for part in parts]))


def test_adapters_start_as_the_frozen_encoder_under_a_fitted_head(encoder):
    rows = tickets()
    network, x = network_and_tokens(fit("map", f"lora:{encoder}"), list(rows["message"]))
    outputs, features = network.outputs_and_features(network.initial_weights(1), x)
    assert_close(features[0], pooled(*theirs("AutoModel", encoder, list(rows["message"]))))
    assert functional.cross_entropy(outputs[0], torch.arange(len(x)) % 3) < 0.8


def test_laplace_can_cover_the_adapters(encoder):
    settings = {"weights": "all", "steps": 2, "prior_precision": 100.0}
    model = uqbench.fit(
        "laplace", tickets(30), target="intent", network=f"lora:{encoder}", settings=settings
    )
    assert model.method.sample_weights(2).diff(dim=0).ne(0).all()
    assert (model.predict(TEXTS, draws=2).mutual_information > 0).all()


def test_a_mask_reaches_only_its_own_row(encoder):
    model = fit("map", f"lora:{encoder}")
    (network, x), weights = network_and_tokens(model), model.method.weights.detach()
    masks = [torch.ones(1, len(x), *shape) for shape in network.hidden_shapes]
    masks[-1][0, 1] = 0
    changed = ~torch.isclose(network(weights, x, masks), network(weights, x)).all(-1)
    assert changed[0].tolist() == [False, True, False, False, False]


def test_one_long_text_does_not_pad_the_short_ones(encoder):
    model, shapes = fit("map", f"lora:{encoder}"), []
    inner = model.method.problem.network._model
    with inner.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape)):
        model.predict(["card " * 100] + ["my card is late"] * 31)
    assert shapes == [(31, 6), (1, LIMIT)]


@pytest.mark.parametrize("method", ["laplace", "mahalanobis"])
def test_a_model_on_a_classifier_holds_only_its_head(classifier, method):
    model = fit(method, f"hf:{classifier}", base="pretrained")
    assert model.method.weights.numel() == 3 * 17
    model.save("model")
    assert uqbench.load("model").predict(TEXTS).classes == ("LOGIN", "BILLING", "DELIVERY")


def test_the_classifiers_labels_may_be_given_by_number_or_only_in_part(classifier):
    rows = tickets().query("intent != 'delivery'").replace({"login": "0", "billing": "1"})
    model = uqbench.fit("pretrained", rows, target="intent", network=f"hf:{classifier}")
    assert model.classes == ("LOGIN", "BILLING", "DELIVERY")


def test_labels_that_the_classifier_lacks_are_refused(classifier):
    rows = tickets().replace({"login": "sign-in"})
    with pytest.raises(InputError, match="labels are 'LOGIN', 'BILLING', 'DELIVERY'"):
        uqbench.fit("pretrained", rows, target="intent", network=f"hf:{classifier}")


def test_an_encoder_is_refused_as_a_classifier(encoder):
    with pytest.raises(InputError, match="not a trained sequence classifier"):
        fit("pretrained", f"hf:{encoder}")


def test_a_models_own_code_is_never_run(encoder):
    folder = Path(shutil.copytree(encoder, "model"))
    (folder / "own.py").write_text("open('ran', 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(InputError, match="never runs"):
        fit("map", "hf:model")
    assert not Path("ran").exists()


def test_a_saved_model_follows_its_encoder_to_another_folder(encoder):
    shutil.copytree(encoder, "before")
    (model := fit("map", "lora:./before")).save("model")
    expected = model.predict(TEXTS).mean
    shutil.move("before", "after")
    assert_close(uqbench.load("model", network="lora:after").predict(TEXTS).mean, expected)


def test_a_saved_model_refuses_other_frozen_weights():
    fit("map", f"hf:{save_model('encoder')}").save("model")
    save_model("encoder", seed=1)
    with pytest.raises(InputError, match="frozen weights"):
        uqbench.load("model")


def test_the_real_minilm_is_pinned_and_gives_the_features_of_transformers():
    try:
        reference = theirs("AutoModel", MINILM)
    except OSError as error:
        pytest.skip(f"the model hub is out of reach: {error}")
    texts, labels = tickets(18).T.to_numpy().tolist()
    model = uqbench.fit("map", texts, labels, network=f"hf:{MINILM}", settings={"steps": 20})
    network, x = network_and_tokens(model)
    assert len(network.name.removeprefix(f"hf:{MINILM}@")) == 40
    assert_close(network.encode(x), pooled(*reference), atol=1e-4, rtol=1e-4)
    assert uqbench.predict(model, ["I want my money back"])["prediction"].tolist() == ["billing"]
