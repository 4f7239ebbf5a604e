"""Runs `transformers`' Mimi on a whole clip. Its pins need a process of its own."""

import sys

import numpy as np
import torch
from transformers import MimiModel

folder, source, target = sys.argv[1:]
with torch.no_grad():
    model = MimiModel.from_pretrained(folder)
    codes = model.encode(
        torch.from_numpy(np.load(source))[None, None], num_quantizers=8
    ).audio_codes
    np.savez(target, codes=codes[0].T, audio=model.decode(codes).audio_values[0, 0])
