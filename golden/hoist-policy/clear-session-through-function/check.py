from trials import trials

assert trials(2) == ["float16", "float16"]
