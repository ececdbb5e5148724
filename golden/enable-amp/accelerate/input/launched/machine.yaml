compute_environment: LOCAL_MACHINE
distributed_type: 'NO'
mixed_precision: 'no'  # or fp16
num_processes: 1
use_cpu: true
