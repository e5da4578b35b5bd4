"""XGBoost and LightGBM, run by `benchmarks.speed` in their own environment.

python -m benchmarks.baselines.stumps_peer JOB.npz STUMP_COUNT FEATURE_FRACTION
"""

import json
import sys
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import xgboost

from benchmarks.support.common import time_within_budget

_BUDGET_SECONDS = 12


def main() -> None:
    job = np.load(sys.argv[1])
    train, held_out = (np.ascontiguousarray(job[name].T, np.float32) for name in ("responses", "held_out_responses"))
    common: dict[str, Any] = {"n_estimators": int(sys.argv[2]), "colsample_bytree": float(sys.argv[3])}
    common |= {"learning_rate": 0.5, "n_jobs": 1}
    models = {
        "XGBoost": xgboost.XGBClassifier(max_depth=1, max_bin=32, tree_method="hist", **common),
        "LightGBM": lightgbm.LGBMClassifier(
            num_leaves=2, max_bin=31, force_col_wise=True, enable_bundle=False, verbose=-1, **common
        ),
    }
    results = {}
    for name, model in models.items():
        seconds = time_within_budget(_BUDGET_SECONDS, partial(model.fit, train, job["targets"]))
        results[name] = seconds, float(np.mean(model.predict(held_out) == job["held_out_targets"]))
    print(json.dumps(results))


if __name__ == "__main__":
    main()
