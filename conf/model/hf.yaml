# For text: a pretrained encoder of Hugging Face's, with its own tokenizer, norms and a new head. Needs the hf extra.
defaults:
  - override /norm@_global_.norm: own

_target_: regbench.models.hugging_face.HuggingFace
name: sentence-transformers/all-MiniLM-L6-v2  # on the Hub, downloaded on first use; or a folder
freeze: false  # train only the new head
