"""Train two reflect-padded convolutions in torch to imitate a 5x5 blur.

The gradient reaches the first layer through padengine's backward. The same model with torch's own
padding must learn the same weights. Needs the torch extra: pip install ".[torch]"
"""

import torch
from torch import nn

from padengine.torch import Pad, pad

STEPS = 150


def train(padding, images, targets):
    """The first loss, the last loss and the weights."""
    torch.manual_seed(0)
    model = nn.Sequential(padding, nn.Conv2d(1, 4, 3), padding, nn.Conv2d(4, 1, 3))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(images), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses[0], losses[-1], model.state_dict()


def main():
    images = torch.randn(8, 1, 16, 16, generator=torch.Generator().manual_seed(1))
    weights = torch.tensor([1.0, 4, 6, 4, 1]) / 16
    kernel = torch.outer(weights, weights)[None, None]
    targets = nn.functional.conv2d(pad(images, (2, 2, 2, 2), "reflect"), kernel)

    first, last, ours = train(Pad((1, 1, 1, 1), "reflect"), images, targets)
    *_, torchs = train(nn.ReflectionPad2d(1), images, targets)
    assert last < first / 100
    torch.testing.assert_close(ours, torchs)
    print(f"The loss fell from {first:.4f} to {last:.6f}; torch's padding gave the same weights.")


if __name__ == "__main__":
    main()
