"""A pretrained text encoder of Hugging Face's, with its own tokenizer.

The tokenizer and the encoder's settings go into the schema, so a saved model needs no download.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn

from regbench.data.dataset import Dataset
from regbench.data.schema import Schema
from regbench.errors import BadInput, refusing
from regbench.models.adapted import Adapted
from regbench.models.libraries import HEAD_GAIN
from regbench.models.network import Architecture, HiddenUnits
from regbench.models.norms import LayerNorm, Norm, OwnNorm
from regbench.models.tokens import AsIds, mean_over_tokens
from regbench.progress import working

TRACED_LENGTH = 8
# Settings that name code, which transformers would fetch and run.
NAMING_CODE = ("auto_map", "implementation", "quantization", "kernel")


@dataclass(frozen=True)
class HuggingFace(Architecture):
    name: str
    freeze: bool

    @property
    def fine_tunes(self) -> bool:
        return not self.freeze

    def prepared(self, data: Dataset) -> Dataset:
        if data.texts is None:
            raise BadInput(
                "model=hf takes text, which it tokenizes itself, and this data set has "
                f"{data.schema.kind}. Give a table, and name its column in dataset.text; or use model=auto."
            )
        with self._fetching() as transformers:
            config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
            self._check_is_encoder(config.model_type)
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
            preparation = {key: value for key, value in data.schema.preparation.items() if key != "words"} | {
                "tokenizer": tokenizer.backend_tokenizer.to_str(),
                "encoder": json.loads(config.to_json_string(use_diff=False)),
            }
        # RoBERTa and its kin start counting their positions at 2.
        positions = getattr(config, "max_position_embeddings", tokenizer.model_max_length) - 2
        preparation["max_tokens"] = min(preparation["max_tokens"], tokenizer.model_max_length, positions)
        if tokenizer.pad_token_id is None:
            raise BadInput(f"The tokenizer of model.name={self.name} has no token for padding. Choose another model.")
        padding, vocabulary = tokenizer.pad_token_id, config.vocab_size
        return data.tokenized_as(replace(data.schema, preparation=preparation, padding=padding, vocabulary=vocabulary))

    def build(self, schema: Schema, norm: Norm) -> nn.Module:
        config = self._config(schema, norm)
        with self._fetching() as transformers:
            encoder = transformers.AutoModel.from_pretrained(
                self.name,
                config=config,
                trust_remote_code=False,
                use_kernels=False,  # on a GPU, transformers would otherwise fetch code from the Hub and run it
                attn_implementation="eager",
                dtype="float32",
            )
        return self._with_head(encoder, schema)

    def rebuild(self, schema: Schema, norm: Norm) -> nn.Module:
        encoder = _import_transformers().AutoModel.from_config(
            self._config(schema, norm), trust_remote_code=False, attn_implementation="eager", dtype="float32"
        )
        return self._with_head(encoder, schema)

    def _config(self, schema: Schema, norm: Norm) -> Any:
        if not isinstance(norm, OwnNorm | LayerNorm):
            raise BadInput("model=hf keeps the norms that it was pretrained with. Leave norm= out, or use transformer.")
        saved = schema.preparation["encoder"]
        self._check_is_encoder(saved["model_type"])
        keys = {key: value for key, value in saved.items() if not any(word in key for word in NAMING_CODE)}
        return _import_transformers().AutoConfig.for_model(**keys)

    def _check_is_encoder(self, model_type: str) -> None:
        """Refuses any model type but a plain text encoder, since other types may load further models by name."""
        from transformers.models.auto import configuration_auto, modeling_auto

        is_masked = model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        has_decoder = model_type in modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES
        if not is_masked or has_decoder or configuration_auto.CONFIG_MAPPING[model_type].sub_configs:
            raise BadInput(
                f"model.name={self.name} is a {model_type}, and model=hf takes a text encoder such as BERT or RoBERTa. "
                "Try sentence-transformers/all-MiniLM-L6-v2."
            )

    def _with_head(self, encoder: Any, schema: Schema) -> nn.Module:
        if hasattr(encoder, "pooler"):
            encoder.pooler = None
        model = MeanOfEncoder(encoder, schema)
        adapted = Adapted(model, f"model.name={self.name}", AsIds(schema))
        adapted.ignores_padding = True
        short = replace(schema, shape=(TRACED_LENGTH,))
        adapted.fit(short, OwnNorm(), self.freeze, new_head=False, heads=[model.head])
        if self.fine_tunes:
            adapted.quicken_head(HEAD_GAIN)
        return adapted

    @contextmanager
    def _fetching(self) -> Iterator[Any]:
        """Yields the transformers module, with its progress bars and warnings off, and turns errors into refusals."""
        transformers = _import_transformers()
        logging, advice = transformers.logging, "Check the name and the network, or give a folder that holds the model."
        verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            with refusing(f"model.name={self.name} cannot be fetched", advice), working(f"Loading {self.name}"):
                yield transformers
        finally:
            logging.set_verbosity(verbosity)
            if had_bars:
                logging.enable_progress_bar()


class MeanOfEncoder(nn.Module):
    def __init__(self, encoder: Any, schema: Schema) -> None:
        super().__init__()
        self.encoder, self.padding = encoder, schema.padding or 0
        self.pooled, self.head = HiddenUnits(), nn.Linear(encoder.config.hidden_size, schema.outputs)

    def forward(self, ids: Tensor) -> Tensor:
        present = ids.ne(self.padding)
        tokens = self.encoder(input_ids=ids, attention_mask=present.long())[0]
        return self.head(self.pooled(mean_over_tokens(tokens, present.unsqueeze(2))))


def _import_transformers() -> Any:
    try:
        import transformers
    except ImportError as error:
        raise BadInput("model=hf needs the transformers package. Install it with: pip install transformers") from error
    return transformers
