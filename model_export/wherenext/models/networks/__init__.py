"""The layers and heads that both tasks' models are made of."""
