"""transformers' Trainer, as the peer whose time a fit is compared with."""

import importlib
import warnings

import numpy as np
import torch
import transformers

from hypclf._nn.devices import resolve_precision

BATCH_SIZE, MAX_LENGTH = 32, 256


def prepare(encoder):
    """Silence the libraries, and import the parts that they load lazily."""
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    importlib.import_module("geoopt")
    importlib.import_module("transformers.trainer")
    transformers.MODEL_MAPPING[type(transformers.AutoConfig.from_pretrained(encoder))]


def fastest_precision(device):
    """Return the name of the precision that hypclf chooses there."""
    return str(resolve_precision("auto", torch.device(device))).removeprefix("torch.")


def fit_trainer(encoder, rows, device, precision, folder, **settings):
    """Train with the arguments that are fastest. Return a function that predicts."""
    classes, codes = np.unique(rows.y, return_inverse=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)

    def tokenise(X):
        tokens = tokenizer(list(X), truncation=True, max_length=MAX_LENGTH)
        return [{"input_ids": ids} for ids in tokens["input_ids"]]

    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=BATCH_SIZE,
        per_device_eval_batch_size=2 * BATCH_SIZE,
        train_sampling_strategy="group_by_length",
        optim="adamw_torch_fused",
        bf16=precision == "bfloat16",
        fp16=precision == "float16",
        use_cpu=device == "cpu",
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        **settings,
    )
    transformers.set_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        encoder, num_labels=len(classes)
    )
    pairs = zip(tokenise(rows.X), codes, strict=True)
    examples = [row | {"label": code} for row, code in pairs]
    trainer = transformers.Trainer(
        model, arguments, train_dataset=examples, processing_class=tokenizer
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()

    def predict(X):
        trainer.args.train_sampling_strategy = "random"  # It keeps the rows in order.
        return classes[trainer.predict(tokenise(X)).predictions.argmax(axis=1)]

    return predict
