"""What the miner knows of language: word lists, embeddings, and the models behind them."""
