"""Prints the open and close of each session that exchange_calendars knows, in Unix seconds."""

import json
import sys

import exchange_calendars  # type: ignore[import-not-found, import-untyped, unused-ignore]


def sessions(exchange: str, first: str, last: str) -> dict[str, dict[str, int | bool]]:
    calendar = exchange_calendars.get_calendar(exchange, start=first, end=last)
    return {
        day.strftime("%Y-%m-%d"): {
            "open": int(row["open"].timestamp()),
            "close": int(row["close"].timestamp()),
            "early": day in calendar.early_closes,
        }
        for day, row in calendar.schedule.iterrows()
    }


def main() -> None:
    question = json.load(sys.stdin)
    answer = {name: sessions(name, question["first"], question["last"]) for name in question["exchanges"]}
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    main()
