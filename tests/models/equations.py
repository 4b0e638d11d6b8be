"""The papers' equations in NumPy, one history and one candidate at a time."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def dice(s, alpha, mean, variance):
    p = sigmoid((s - mean) / np.sqrt(variance + 1e-8))
    return p * s + (1 - p) * alpha * s


def values(*weights):
    return [weight.numpy().astype(np.float64) for weight in weights]


def mlp(layer, x):
    for depth, activation in enumerate([*layer.activations, None]):
        kernel, bias = values(layer.kernels[depth], layer.biases[depth])
        x = x @ kernel + bias
        kind = type(activation).__name__
        if kind == "Dice":
            x = dice(x, *values(activation.alpha, activation.mean, activation.variance))
        elif kind == "PRelu":
            x = np.where(x > 0, x, values(activation.alpha)[0] * x)
        elif kind == "ReLU":
            x = np.maximum(x, 0)
    return x[..., 0]


def local_activation(unit, q, e):
    return mlp(unit.mlp, np.concatenate([q, e, q - e, q * e]))


def age_gain(layer, seconds):
    buckets = np.log1p(seconds).astype(int)
    return np.exp(5 * values(layer.log_gain)[0][buckets]) if layer else 1


def layer_norm(norm, x):
    gamma, beta = values(norm.gamma, norm.beta)
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6) * gamma + beta


def session_interest(block, x):
    *projections, merge = values(
        *(d.kernel for d in (block.query, block.key, block.value, block.merge_heads))
    )
    by_head = (np.split(x @ kernel, block.heads, 1) for kernel in projections)
    heads = [softmax(q @ k.T / np.sqrt(q.shape[1])) @ v for q, k, v in zip(*by_head, strict=True)]
    x = layer_norm(block.norms[0], x + np.concatenate(heads, 1) @ merge)
    w1, b1, w2, b2 = values(*block.widen.weights, *block.narrow.weights)
    return layer_norm(block.norms[1], x + np.maximum(x @ w1 + b1, 0) @ w2 + b2).mean(0)


def lstm(layer, direction, sequence):
    kernel, recurrent, bias = (weight[direction] for weight in values(*layer.weights))
    h = c = np.zeros(len(recurrent))
    states = []
    for x in sequence:
        i, f, o, g = np.split(x @ kernel + h @ recurrent + bias[0], 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        states.append(h)
    return np.array(states)


def bi_lstm(layer, sequence):
    return lstm(layer, 0, sequence) + lstm(layer, 1, sequence[::-1])[::-1]


def gru(layer, inputs, scales):
    """The state after each input, oldest first."""
    w, u, b = (np.split(weight, 3, -1) for weight in values(*layer.weights))
    h, states = np.zeros(len(u[0])), []
    for x, scale in zip(inputs, scales, strict=True):
        update = scale * sigmoid(x @ w[0] + h @ u[0] + b[0])
        reset = sigmoid(x @ w[1] + h @ u[1] + b[1])
        h = (1 - update) * h + update * np.tanh(x @ w[2] + reset * (h @ u[2]) + b[2])
        states.append(h)
    return np.array(states)


def transformer(layer, x):
    projections, merge = values(layer.projections.kernel, layer.merge_heads.kernel)
    by_head = (np.split(x @ kernel, layer.model.heads, 1) for kernel in np.split(projections, 3, 1))
    heads = [softmax(q @ k.T / np.sqrt(q.shape[1])) @ v for q, k, v in zip(*by_head, strict=True)]
    x = layer_norm(layer.norms[0], x + np.concatenate(heads, 1) @ merge)
    w1, b1, w2, b2 = values(*layer.widen.weights, *layer.narrow.weights)
    wide = x @ w1 + b1
    return layer_norm(layer.norms[1], x + np.maximum(wide, 0.2 * wide) @ w2 + b2)


def session_weights(unit, x, interests):
    if unit.mlp:
        logits = np.array([local_activation(unit.mlp, x, each) for each in interests])
    else:
        logits = interests @ values(unit.kernel)[0] @ x
    return softmax(logits)


def session_age(layer, weights, seconds):
    by_age, by_slot = values(layer.age_logit, layer.slot_logit)
    bucket = np.log1p(seconds).astype(int)
    weights = weights * np.exp(5 * (by_age[bucket] + by_slot[: len(bucket)]))
    return weights / weights.sum() * age_gain(layer.gain, seconds)
