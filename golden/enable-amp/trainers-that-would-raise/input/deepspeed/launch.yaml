distributed_type: DEEPSPEED
deepspeed_config:
  deepspeed_config_file: zero3.json
