# Models that can be given by name. The dimensions are those of each model's paper or published configuration.
# What is left out is its family's default.
llama-3.1-8b: &llama
  model_type: llama
  hidden_size: 4096
  intermediate_size: 14336
  num_hidden_layers: 32
  num_attention_heads: 32
  num_key_value_heads: 8
  vocab_size: 128256
llama-3.1-70b: &llama-70b
  <<: *llama
  hidden_size: 8192
  intermediate_size: 28672
  num_hidden_layers: 80
  num_attention_heads: 64
llama-3.1-405b:
  <<: *llama
  hidden_size: 16384
  intermediate_size: 53248
  num_hidden_layers: 126
  num_attention_heads: 128
llama-3.3-70b: *llama-70b
llama-2-7b: {model_type: llama}
llama-2-70b:
  <<: *llama-70b
  vocab_size: 32000
mistral-7b: {model_type: mistral}
mixtral-8x7b:
  <<: *llama
  model_type: mixtral
  vocab_size: 32000
  num_local_experts: 8
  num_experts_per_tok: 2
mixtral-8x22b:
  {model_type: mixtral, hidden_size: 6144, intermediate_size: 16384, num_hidden_layers: 56, num_attention_heads: 48,
   vocab_size: 32768}
llama-4-scout: {model_type: llama4}
llama-4-maverick: {model_type: llama4, num_local_experts: 128, decoder_sparse_step: 2}
deepseek-v3: {model_type: deepseek_v3}
deepseek-r1: {model_type: deepseek_v3}
kimi-k2:
  {model_type: deepseek_v3, num_attention_heads: 64, num_local_experts: 384, first_k_dense_replace: 1, vocab_size: 163840}
glm-5: {model_type: glm_moe_dsa}
gpt-oss-20b: {model_type: gpt_oss, num_hidden_layers: 24, num_local_experts: 32}
gpt-oss-120b: {model_type: gpt_oss}
qwen3-8b: {model_type: qwen3, intermediate_size: 12288, num_hidden_layers: 36, num_key_value_heads: 8}
qwen3-32b:
  {model_type: qwen3, hidden_size: 5120, intermediate_size: 25600, num_hidden_layers: 64, num_attention_heads: 64,
   num_key_value_heads: 8}
qwen3-30b-a3b: {model_type: qwen3_moe, num_hidden_layers: 48, head_dim: 128}
qwen3-235b-a22b:
  {model_type: qwen3_moe, hidden_size: 4096, intermediate_size: 12288, moe_intermediate_size: 1536,
   num_hidden_layers: 94, num_attention_heads: 64, head_dim: 128}
qwen3.5-35b-a3b: {model_type: qwen3_5_moe}
gemma-3-12b:
  {model_type: gemma3, hidden_size: 3840, intermediate_size: 15360, num_hidden_layers: 48, num_attention_heads: 16,
   num_key_value_heads: 8, sliding_window: 1024}
gemma-3-27b:
  {model_type: gemma3, hidden_size: 5376, intermediate_size: 21504, num_hidden_layers: 62, num_attention_heads: 32,
   num_key_value_heads: 16, head_dim: 128, sliding_window: 1024}
gemma-4-e2b:
  {model_type: gemma4, hidden_size: 1536, intermediate_size: 6144, num_hidden_layers: 35, num_key_value_heads: 1,
   sliding_window_pattern: 5, hidden_size_per_layer_input: 256, num_kv_shared_layers: 20, use_double_wide_mlp: true}
gemma-4-e4b:
  {model_type: gemma4, hidden_size: 2560, intermediate_size: 10240, num_hidden_layers: 42, num_key_value_heads: 2,
   hidden_size_per_layer_input: 256, num_kv_shared_layers: 18}
gemma-4-26b:
  {model_type: gemma4, hidden_size: 2816, intermediate_size: 2112, num_attention_heads: 16, num_key_value_heads: 8,
   num_global_key_value_heads: 2, attention_k_eq_v: true, sliding_window: 1024, moe_intermediate_size: 704,
   num_local_experts: 128, num_experts_per_tok: 8}
gemma-4-31b:
  {model_type: gemma4, hidden_size: 5376, intermediate_size: 21504, num_hidden_layers: 60, num_attention_heads: 32,
   num_key_value_heads: 16, num_global_key_value_heads: 4, attention_k_eq_v: true, sliding_window: 1024}
palm-62b: &palm
  {hidden_size: 8192, intermediate_size: 32768, num_hidden_layers: 64, num_attention_heads: 32, num_key_value_heads: 1,
   head_dim: 256, vocab_size: 256128, tie_word_embeddings: true, use_parallel_residual: true, norms_per_layer: 1}
palm-540b: {<<: *palm, hidden_size: 18432, intermediate_size: 73728, num_hidden_layers: 118, num_attention_heads: 48}
mt-nlg-530b: {model_type: gpt3, hidden_size: 20480, num_hidden_layers: 105, num_attention_heads: 128, vocab_size: 51200}
gpt3-175b:
  model_type: gpt3
  hidden_size: 12288
  num_hidden_layers: 96
  num_attention_heads: 96
  max_position_embeddings: 2048
  vocab_size: 50304
# MaxText's base.yml, with global_parameter_scale from 16 to 128.
maxtext-16b: &maxtext
  <<: *llama
  intermediate_size: 28672
  num_attention_heads: 64
  num_key_value_heads: 64
  head_dim: 128
  vocab_size: 32000
maxtext-32b:
  <<: *maxtext
  hidden_size: 8192
maxtext-64b:
  <<: *maxtext
  hidden_size: 8192
  num_hidden_layers: 64
maxtext-128b:
  <<: *maxtext
  hidden_size: 8192
  intermediate_size: 57344
  num_hidden_layers: 64
  num_attention_heads: 128
  num_key_value_heads: 128
# The two designs in MaxText's guide to custom models. It gives no vocabulary for the first.
maxtext-moe-700b-initial:
  {model_type: mixtral, hidden_size: 8192, intermediate_size: 24576, num_hidden_layers: 72, head_dim: 256,
   num_local_experts: 16}
maxtext-moe-700b:
  {model_type: mixtral, hidden_size: 8192, intermediate_size: 32768, num_hidden_layers: 56, num_attention_heads: 128,
   head_dim: 256, num_local_experts: 16}
