"""transformers' ``Trainer`` on a published model."""

import pytest
import torch
from torch_mlir import ir

from torchlin.compiler.build import compile_module
from torchlin.dynamo import functions

NAME = "distilbert/distilbert-base-uncased"


def losses(folder, is_compiled):
    """Dropout is off, since compiled graphs draw other numbers than eager mode."""
    import transformers

    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        NAME, dropout=0.0, attention_dropout=0.0, seq_classif_dropout=0.0
    )
    if is_compiled:
        model.compile(backend="torchlin")
    texts = [
        (f"The {thing} was {word}{', I think' * extra}.", label)
        for thing in ("film", "book", "meal", "concert", "long journey home")
        for label, word in enumerate(("dreadful", "wonderful"))
        for extra in range(4)
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    rows = [
        {**tokenizer(text, padding="max_length", max_length=32), "labels": label}
        for text, label in texts
    ]
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=10,
        per_device_train_batch_size=4,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=rows)
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


@pytest.mark.full
@pytest.mark.filterwarnings("error::torchlin.errors.FallbackWarning")
def test_distilbert_is_fine_tuned_with_eagers_losses(tmp_path, monkeypatch):
    lowered, compiled = [], functions.compiled

    def keep(module, *args, **options):
        lowered.append(ir.Module.parse(str(module), module.context))
        return compiled(module, *args, **options)

    monkeypatch.setattr(functions, "compiled", keep)
    expected = losses(tmp_path, is_compiled=False)
    assert len(expected) == 10
    assert losses(tmp_path, is_compiled=True) == pytest.approx(expected, abs=1e-3)
    assert len(lowered) >= 2  # Forward and backward.
    for module in lowered:
        assert compile_module(module, "icelake-server")
