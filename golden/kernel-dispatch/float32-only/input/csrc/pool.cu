void pool(at::Tensor input) {
  AT_DISPATCH_FLOATING_TYPES(
      input.scalar_type(), "pool_forward", [&] { run<scalar_t>(input); });
}
