"""The peer: Lightning. It prints each run's test accuracy."""

import tempfile
from typing import Any

import lightning
import torch.nn.functional as F
from lightning.pytorch.loggers import TensorBoardLogger
from torch import Tensor, nn

from workload import Workload, laid_out, optimizer_and_schedule, read_workloads, set_up, training_loss


class Classifier(lightning.LightningModule):
    def __init__(self, model: nn.Module, work: Workload, steps: int, splits: list[str]) -> None:
        super().__init__()
        self.model, self.work, self.steps, self.splits = model, work, steps, splits

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return training_loss(self.model, laid_out(batch[0], self.work), batch[1], self.work)

    def validation_step(self, batch: list[Tensor], batch_idx: int, dataloader_idx: int) -> None:
        outputs, labels, split = self.model(laid_out(batch[0], self.work)), batch[1], self.splits[dataloader_idx]
        figures = {"loss": F.cross_entropy(outputs, labels), "accuracy": (outputs.argmax(1) == labels).float().mean()}
        self.log_dict({f"{name}/{split}": value for name, value in figures.items()}, add_dataloader_idx=False)

    def configure_optimizers(self) -> Any:
        optimizer, schedule = optimizer_and_schedule(self.model, self.work, self.steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def run(work: Workload, folder: str) -> float:
    model, train, scored = set_up(work)
    trainer = lightning.Trainer(
        max_epochs=work.epochs,
        devices=1,
        precision="bf16-mixed" if work.bf16 else "32-true",
        logger=TensorBoardLogger(folder),
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        num_sanity_val_steps=0,
    )
    trainer.fit(Classifier(model, work, work.epochs * len(train), list(scored)), train, list(scored.values()))
    trainer.save_checkpoint(f"{folder}/model.ckpt", weights_only=True)
    return float(trainer.callback_metrics["accuracy/test"])


if __name__ == "__main__":
    for work in read_workloads():
        with tempfile.TemporaryDirectory() as folder:
            print(run(work, folder))
