"""A small table with a column of each kind."""

import numpy as np
import pandas as pd


def plants(rows=120, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "Plant ID": [f"{number:04}" for number in random.permutation(9999)[:rows]],
            "height": random.normal(20, 4, rows).round(2),
            "seeds": random.integers(500, 9000, rows),
            "soil": random.choice(["clay", "sand", "tourbière"], rows),
            "watered": random.random(rows) < 0.5,
            "sown": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, rows), "D"),
        }
    )
    frame["kind"] = np.where(frame.height > 20, "tall", "short")
    frame.loc[::7, "height"] = np.nan
    return frame
