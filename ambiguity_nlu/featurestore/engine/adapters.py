"""LoRA adapters, merged into their base's weights through peft, so that the engine sees an ordinary model."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ambiguity_nlu.errors import ModelError
from ambiguity_nlu.featurestore.models.model_files import ADAPTER, settings

_PREFIX = "base_model.model."


class Adapter:
    def __init__(self, folder: Path) -> None:
        import peft

        self.folder = folder
        try:
            self.config = peft.PeftConfig.from_pretrained(str(folder))
            self.weights = peft.utils.load_peft_weights(str(folder), device="cpu")
        except Exception as error:  # Each kind of adapter and of file fails with a class of its own.
            raise ModelError(f"The adapter in {folder} cannot be read: {error}") from error
        # Activated LoRA applies only after given tokens, which merged weights cannot do.
        if self.config.is_prompt_learning or getattr(self.config, "alora_invocation_tokens", None):
            raise ModelError(f"The adapter in {folder} cannot be merged into its base's weights, as plain LoRA can.")
        self.made_for: str = (self.config.auto_mapping or {}).get("base_model_class", "")
        """The class that it was trained on, where it states no task."""
        self.generates = self.config.task_type in ("CAUSAL_LM", "SEQ_2_SEQ_LM")
        self.classifies = self.config.task_type == "SEQ_CLS" or self.made_for.endswith("ForSequenceClassification")
        self.replaced = [name.removeprefix(_PREFIX) for name in self.weights]
        """It supplies these whole, as it does a new head, so its base need not."""

    def classes(self, base: Any) -> dict[str, Any]:
        """What a base's config must be told of the head. Only a config.json saved beside the adapter names them."""
        heads = ("classifier.weight", "score.weight", "out_proj.weight")
        count = next((len(self.weights[name]) for name in self.weights if name.endswith(heads)), base.num_labels)
        names = settings(self.folder, "config.json").get("id2label") or base.id2label
        return (
            {"id2label": {int(key): name for key, name in names.items()}}
            if len(names) == count
            else {"num_labels": count}
        )

    def merged(self, module: Any) -> Any:
        """An adapter that was trained without the head applies to the part beneath it."""
        import peft

        inside = any(name.startswith(f"{module.base_model_prefix}.") for name in self.replaced)
        target = module if inside else module.base_model
        embedding = next((name for name, part in target.named_modules() if part is target.get_input_embeddings()), "")
        saved = [self.weights.get(f"{_PREFIX}{embedding}.{name}") for name in ("weight", "base_layer.weight")]
        for rows in (len(weight) for weight in saved if weight is not None):
            module.resize_token_embeddings(rows, mean_resizing=False)
        with warnings.catch_warnings(action="ignore"):
            tuned = peft.PeftModel(target, self.config)
            report = tuned.load_adapter(str(self.folder), "default", torch_device="cpu")
            if unfit := [*report.unexpected_keys, *report.missing_keys]:
                raise ModelError(
                    f"The adapter in {self.folder} does not fit its base, as at {unfit[0].removeprefix(_PREFIX)}. "
                    f"Check base_model_name_or_path and target_modules in its {ADAPTER}."
                )
            tuned.merge_and_unload(safe_merge=True)
        return module


@contextmanager
def without_adapter(folder: Path) -> Iterator[Path]:
    """transformers would itself apply an adapter that it finds beside the weights, and not always whole."""
    if not (folder / ADAPTER).is_file():
        yield folder
        return
    with tempfile.TemporaryDirectory() as links:
        for file in folder.iterdir():
            if not file.name.startswith("adapter_"):
                (Path(links) / file.name).symlink_to(file.resolve())
        yield Path(links)
