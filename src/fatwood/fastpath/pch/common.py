"""Holds code that names the API which most extensions use.

A shared slice is cut for this code too, so that it serves more than one file. Only the names in the code are read, and
it is never compiled.
"""

HOST = """
void usual(torch::Tensor x, at::Tensor y, std::vector<torch::Tensor> list, c10::optional<at::Tensor> maybe) {
  x.size(); x.sizes(); x.stride(); x.strides(); x.dim(); x.numel(); x.device(); x.dtype(); x.options(); x.type();
  x.scalar_type(); x.is_cuda(); x.is_cpu(); x.is_contiguous(); x.contiguous(); x.data_ptr<T>(); x.data<T>();
  x.const_data_ptr<T>(); x.mutable_data_ptr<T>(); x.get_device(); x.defined(); x.clone(); x.view(); x.reshape();
  x.zero_(); x.fill_(); x.copy_(); x.to(); x.sum(); x.item<T>(); x.element_size(); x.has_value(); x.value();
  x.transpose(); x.permute(); x.unsqueeze(); x.squeeze(); x.push_back(); x.vec(); x.accessor<T, 1>();
  x.packed_accessor32<T, 1>(); x.packed_accessor64<T, 1>();
  torch::empty(); torch::zeros(); torch::ones(); torch::full(); torch::empty_like(); torch::zeros_like();
  torch::ones_like(); at::empty(); at::zeros(); at::ones(); at::full(); at::empty_like(); at::zeros_like();
  torch::TensorOptions(); at::TensorOptions(); torch::dtype(); torch::device(); torch::RestrictPtrTraits; at::IntArrayRef;
  torch::kFloat; torch::kFloat32; torch::kFloat64; torch::kFloat16; torch::kHalf; torch::kBFloat16; torch::kInt;
  torch::kInt32; torch::kInt64; torch::kLong; torch::kBool; torch::kUInt8; torch::kCUDA; torch::kCPU;
  at::kFloat; at::kDouble; at::kHalf; at::kBFloat16; at::kInt; at::kLong; at::kBool; at::kCUDA; at::kCPU;
  at::ScalarType::Float; at::ScalarType::Double; at::ScalarType::Half; at::ScalarType::BFloat16; at::ScalarType::Int;
  at::ScalarType::Long; at::Half; at::BFloat16; at::cuda::getCurrentCUDAStream(); c10::cuda::getCurrentCUDAStream();
  at::cuda::OptionalCUDAGuard; at::cuda::CUDAGuard; c10::cuda::CUDAGuard; device_of();
  std::min(); std::max(); std::make_tuple(); std::tuple<A, B>; std::move(); std::sqrt(); min(); max(); sqrt(); pow();
}
"""
DEVICE = """
void usual() {
  exp(); log(); log1p(); sqrt(); rsqrt(); pow(); abs(); fabs(); tanh(); sin(); cos(); erf(); floor(); ceil(); round();
  min(); max(); fmin(); fmax(); isnan(); isinf(); expf(); logf(); sqrtf(); fmaxf(); fminf(); atomicAdd();
}
"""
