from ctxd.tokens.framing.base import Rendered, Renderer, spaced_json


class Gemini(Renderer):
    pass
