"""LightTune away from radio: digits that move a pixel to the right after training."""

import numpy as np
from sklearn.datasets import load_digits

from lighttune_agents.lighttune import ForwardForward, OnlineTuner

digits = load_digits()
order = np.random.default_rng(0).permutation(len(digits.target))
images = digits.images[order] / 16 - 0.3
labels = digits.target[order]
model = ForwardForward(64, 10, width=128).fit(images[:900].reshape(-1, 64), labels[:900], epochs=30)

plain, shifted = (np.roll(images[900:], pixels, axis=2).reshape(-1, 64) for pixels in (0, 1))
labels = labels[900:]
print(f"Accuracy before the shift: {np.mean(model.predict(plain) == labels):.0%}")
print(f"After it, frozen: {np.mean(model.predict(shifted) == labels):.0%}")

tuner = OnlineTuner(model, rule="adam", learning_rate=0.01, negatives="hard")
right = []
for image, label in zip(shifted, labels, strict=True):
    predicted = model.predict(image)
    right.append(predicted == label)
    tuner.observe(image, predicted, label)
print(f"After it, tuned: {np.mean(right[len(right) // 2 :]):.0%} in the second half, with {tuner.updates} updates")
