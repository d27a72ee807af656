"""The engine. Live runs, replays, resumed runs and single decisions differ only in where responses come from."""
