"""Stores as Ollama lays them out, and Modelfiles whose prompts make_ollama_reference.py keeps."""

import hashlib
import json

TEMPLATES = {
    "every-message": "{{- range .Messages }}<{{ .Role }}>\n{{ .Content }}</s>\n"
    "{{ end }}<assistant>\n",
    "last-message": """{{- if or .System .Tools }}[sys]{{ with .System }} {{ . }}{{ end }}
{{- range .Tools }}{{ json . }}{{ end }}[/sys]{{ end }}
{{- range $i, $m := .Messages }}
{{- $last := eq (len (slice $.Messages $i)) 1 }}
{{- if eq .Role "user" "tool" }}U{{ $i }}: {{ $m.Content }}
{{ else if eq .Role "assistant" }}A: {{ if .Content }}{{ .Content }}
{{- else if .ToolCalls }}{{ range .ToolCalls }}{{ .Function.Name }}{{ end }}{{ end }}
{{- if not $last }}</s>
{{ end }}{{ end }}
{{- if and (ne .Role "assistant") $last }}A:{{ end }}
{{- end }}""",
    "variables": """{{/* a "comment" with }} in it */}}{{ $asked := -1 -}}
{{ range $at, $one := .Messages }}{{ if ne $one.Role "user" }}{{ continue }}{{ end }}
{{- $asked = $at }}{{ end -}}
{{ range $at, $_ := .Messages }}{{ if gt $at 3 }}{{ break }}{{ end }}
{{- if lt $at $asked }}"{{ .Content | len }}"{{ "\\t}}" }}{{ `{%\\n` }}{{ end }}
{{- else }}none{{ end }} é {{ (index .Messages $asked).Content }}
{{- if and $.IsThinkSet (not $.Think) }} /no_think{{ end }}""",
    "one-turn": "{{ if .System }}S: {{ .System }}\n{{ end }}{{ if .Prompt }}Q: {{ .Prompt }}\n"
    "{{ end }}A:{{ if .Response }} {{ .Response }}</s>{{ end }}\n",
    "no-response": "[INST] {{ .System }} {{ .Prompt }} [/INST]",
}
RENDERERS = ["gemma4-small", "gemma4-large", "qwen3-vl-instruct", "qwen3-vl-thinking", "qwen3.5"]
SYSTEM = "You are a ferry's purser."
MESSAGES = [{"role": "user", "content": "Ahoy"}, {"role": "assistant", "content": "Welcome."}]
CHATS = {
    "question": [{"role": "user", "content": "When do we sail?"}],
    "turns": [
        {"role": "user", "content": "One"},
        {"role": "user", "content": "and {{ two }}"},
        {"role": "assistant", "content": "Three"},
        {"role": "user", "content": "Four"},
    ],
}


def add_blob(store, data):
    """Returns its digest."""
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    digest = hashlib.sha256(data).hexdigest()
    (store / "blobs").mkdir(parents=True, exist_ok=True)
    (store / "blobs" / f"sha256-{digest}").write_bytes(data)
    return f"sha256:{digest}"


def manifest(store, **layers):
    """A layer is bytes, or a value that is stored as JSON."""
    return {
        "layers": [
            {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": add_blob(store, data)}
            for kind, data in layers.items()
        ]
    }


def add_model(store, place, content):
    path = store / (
        place if "/" in place else f"manifests/registry.ollama.ai/library/{place}/latest"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
