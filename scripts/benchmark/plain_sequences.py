"""The peer for text and signals: a short PyTorch script that scores dev and test after each epoch.

usage: plain_sequences.py FILE EPOCHS BATCH_SIZE, where FILE is a CSV of text and label, or an npz of signals
"""

import csv
import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, random_split
from torch.utils.tensorboard import SummaryWriter


class TextCNN(nn.Module):
    def __init__(self, words: int, classes: int) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(words, 64, padding_idx=0), nn.Linear(192, classes)
        self.convs = nn.ModuleList(
            nn.Sequential(nn.Conv1d(64, 64, k, padding=k // 2), nn.BatchNorm1d(64), nn.ReLU()) for k in (3, 4, 5)
        )

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        x = self.embedding(ids).mT
        return self.head(torch.cat([conv(x).max(2).values for conv in self.convs], 1))


def text_job(path: Path) -> tuple[list, nn.Module]:
    rows = list(csv.DictReader(path.read_text().splitlines()))
    texts = [re.findall(r"\w+|\S", row["text"].lower()) for row in rows]
    often = [word for word, count in Counter(word for text in texts for word in text).items() if count > 1]
    ids, classes = {word: at + 2 for at, word in enumerate(often)}, sorted({row["label"] for row in rows})
    x = [torch.tensor([ids.get(word, 1) for word in text]) for text in texts]
    return list(zip(x, [classes.index(row["label"]) for row in rows], strict=True)), TextCNN(len(ids) + 2, len(classes))


def signal_job(path: Path) -> tuple[list, nn.Module]:
    data, layers = np.load(path), []
    x, y = torch.from_numpy(data["x"]).float(), data["y"].tolist()
    for channels, width, kernel in (x.shape[1], 32, 9), (32, 64, 5), (64, 32, 3):
        layers += [nn.Conv1d(channels, width, kernel, padding="same"), nn.BatchNorm1d(width), nn.ReLU()]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(32, max(y) + 1))
    return list(zip((x - x.mean()) / x.std(), y, strict=True)), model


def padded(examples: list) -> tuple[torch.Tensor, torch.Tensor]:
    x, y = zip(*examples, strict=True)
    return nn.utils.rnn.pad_sequence(x, batch_first=True), torch.tensor(y)


if __name__ == "__main__":
    path, epochs, batch_size = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    torch.manual_seed(0)
    examples, model = (text_job if path.suffix == ".csv" else signal_job)(path)
    train, dev, test = random_split(examples, [0.7, 0.15, 0.15])
    loader = DataLoader(train, batch_size, shuffle=True, collate_fn=padded)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, epochs * len(loader), pct_start=0.1)
    writer = SummaryWriter(path.parent / "events")
    for epoch in range(epochs):
        model.train()
        for x, y in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        for name, split in {"dev": dev, "test": test}.items():
            with torch.no_grad():
                right = sum((model(x).argmax(1) == y).sum() for x, y in DataLoader(split, 256, collate_fn=padded))
            writer.add_scalar(f"accuracy/{name}", right / len(split), epoch)
    print(float(right / len(test)))
