"""The regression gate: baselines, statistical limits, verdicts, and the runs behind them."""
