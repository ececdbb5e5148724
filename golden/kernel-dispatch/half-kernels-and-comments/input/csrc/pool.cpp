// AT_DISPATCH_FLOATING_TYPES(input.scalar_type(), "old", body);
/* AT_DISPATCH_FLOATING_TYPES(input.scalar_type(), "older", body); */
void pool(at::Tensor input) {
  AT_DISPATCH_FLOATING_TYPES_AND_HALF(input.scalar_type(), "forward", body);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, input.scalar_type(), "backward", body);
}
