// llama.cpp's Q5_K is Q4_K with a fifth bit for each weight.

{% include "weights/q4_k.wgsl" %}
