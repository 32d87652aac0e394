"""The Lark grammar of the language, shipped as `mrfdsl.grammar`."""
