"""Answers a list of cases on standard input with TA-Lib's series for each, where null stands for NaN."""

import json
import math
import sys
from typing import TypedDict

import numpy as np
import talib


class Case(TypedDict):
    """Prices, oldest first, and the parameters to try on them."""

    high: list[float]
    low: list[float]
    close: list[float]
    period: int
    deviations: float
    macd: list[int]


def answer(case: Case) -> dict[str, list[float | None]]:
    """Return each indicator's series by its name."""
    high = np.array(case["high"], dtype=float)
    low = np.array(case["low"], dtype=float)
    close = np.array(case["close"], dtype=float)
    period, deviations = case["period"], case["deviations"]
    fast, slow, signal = case["macd"]
    line, signal_line, histogram = talib.MACD(close, fast, slow, signal)
    upper, middle, lower = talib.BBANDS(close, period, deviations, deviations)
    series = {
        "sma": talib.SMA(close, period),
        "ema": talib.EMA(close, period),
        "rsi": talib.RSI(close, period),
        "atr": talib.ATR(high, low, close, period),
        "macd": line,
        "signal": signal_line,
        "histogram": histogram,
        "upper": upper,
        "middle": middle,
        "lower": lower,
    }
    return {name: [None if math.isnan(v) else float(v) for v in values] for name, values in series.items()}


if __name__ == "__main__":
    json.dump([answer(case) for case in json.load(sys.stdin)], sys.stdout)
