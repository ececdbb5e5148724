output_dir: out
bf16: false
