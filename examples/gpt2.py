"""Trains a small Hugging Face GPT-2 on random tokens. It has no profiler code, and downloads nothing.

To profile it:

    pip install transformers
    proton-py -k torch.ops --steps 2:12 examples/gpt2.py
"""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

VOCABULARY, TOKENS = 1024, 64


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    config = GPT2Config(
        vocab_size=VOCABULARY, n_positions=TOKENS, n_embd=128, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0
    )
    model = GPT2LMHeadModel(config).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in torch.utils.data.DataLoader(torch.randint(VOCABULARY, (48, TOKENS)), batch_size=4):
        tokens = batch.to(device)
        loss = model(tokens, labels=tokens).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"loss {loss.item()}")


if __name__ == "__main__":
    main()
