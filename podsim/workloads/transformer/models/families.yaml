# What each `model_type` implies where a config is silent. The values of Hugging Face's keys are the defaults of
# transformers 5.27. The other keys are podsim's, and say what a family's code does without being told.
llama: &llama
  {vocab_size: 32000, hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32, num_attention_heads: 32}
granite: *llama
mistral: &mistral
  {<<: *llama, intermediate_size: 14336, num_key_value_heads: 8, sliding_window: 4096}
ministral: *mistral
ministral3: {<<: *mistral, vocab_size: 131072, num_hidden_layers: 34, head_dim: 128, sliding_window: null}
mixtral: {<<: *mistral, sliding_window: null, num_local_experts: 8, num_experts_per_tok: 2}
granitemoe: {<<: *llama, num_local_experts: 8, num_experts_per_tok: 2}
phi3: {<<: *llama, vocab_size: 32064, hidden_size: 3072, intermediate_size: 8192}
olmo2: &olmo {<<: *llama, vocab_size: 50304, qk_norm: whole}
olmo3: {<<: *olmo, sliding_window: 4096, sliding_window_pattern: 4}
olmoe:
  {<<: *olmo, hidden_size: 2048, intermediate_size: 2048, num_hidden_layers: 16, num_attention_heads: 16,
   num_local_experts: 64, num_experts_per_tok: 8}
cohere: &cohere
  {vocab_size: 256000, hidden_size: 8192, intermediate_size: 22528, num_hidden_layers: 40, num_attention_heads: 64,
   tie_word_embeddings: true, use_parallel_residual: true, norms_per_layer: 1}
cohere2: {<<: *cohere, sliding_window: 4096, sliding_window_pattern: 4}
seed_oss:
  {vocab_size: 155136, hidden_size: 4096, intermediate_size: 27648, num_hidden_layers: 64, num_attention_heads: 80,
   num_key_value_heads: 8, head_dim: 128, attention_bias: true, attention_out_bias: false}

gpt2: &gpt2
  {vocab_size: 50257, hidden_size: 768, num_hidden_layers: 12, num_attention_heads: 12, max_position_embeddings: 1024,
   tie_word_embeddings: true, attention_bias: true, mlp_bias: true, gated_mlp: false, norm_bias: true,
   learnt_positions: true}
gpt3: {<<: *gpt2, max_position_embeddings: 2048}  # MaxText's name. transformers has none.
gpt_neox:
  {vocab_size: 50432, hidden_size: 6144, intermediate_size: 24576, num_hidden_layers: 44, num_attention_heads: 64,
   use_parallel_residual: true, attention_bias: true, mlp_bias: true, gated_mlp: false, norm_bias: true}
gpt_oss:
  {vocab_size: 201088, hidden_size: 2880, intermediate_size: 2880, num_hidden_layers: 36, num_attention_heads: 64,
   num_key_value_heads: 8, head_dim: 64, sliding_window: 128, sliding_window_pattern: 2, num_local_experts: 128,
   num_experts_per_tok: 4, attention_bias: true, mlp_bias: true, attention_sinks: true}

gemma: &gemma
  {vocab_size: 256000, hidden_size: 3072, intermediate_size: 24576, num_hidden_layers: 28, num_attention_heads: 16,
   num_key_value_heads: 16, head_dim: 256, tie_word_embeddings: true}
gemma2: &gemma2
  {<<: *gemma, hidden_size: 2304, intermediate_size: 9216, num_hidden_layers: 26, num_attention_heads: 8,
   num_key_value_heads: 4, sliding_window: 4096, sliding_window_pattern: 2, norms_per_layer: 4}
gemma3: &gemma3 {<<: *gemma2, vocab_size: 262208, sliding_window_pattern: 6, qk_norm: head}
# transformers also gives each layer an input of 256. The published configs all state theirs, and MaxText's leave
# it out to mean none.
gemma4:
  {<<: *gemma3, vocab_size: 262144, num_hidden_layers: 30, sliding_window: 512, global_head_dim: 512,
   vocab_size_per_layer_input: 262144, enable_moe_block: true, last_layer_is_full: true}

qwen2: &qwen2
  {vocab_size: 151936, hidden_size: 4096, intermediate_size: 22016, num_hidden_layers: 32, num_attention_heads: 32,
   num_key_value_heads: 32, use_sliding_window: false, sliding_window: 4096, max_window_layers: 28,
   attention_bias: true, attention_out_bias: false}
qwen2_vl: &qwen2_vl
  {<<: *qwen2, vocab_size: 152064, hidden_size: 8192, intermediate_size: 29568, num_hidden_layers: 80,
   num_attention_heads: 64, num_key_value_heads: 8, max_window_layers: 80}
qwen2_5_vl: *qwen2_vl
qwen2_moe:
  {<<: *qwen2, hidden_size: 2048, intermediate_size: 5632, num_hidden_layers: 24, num_attention_heads: 16,
   num_key_value_heads: 16, moe_intermediate_size: 1408, shared_expert_intermediate_size: 5632, num_local_experts: 60,
   num_experts_per_tok: 4, sliding_window_pattern: 2, windows_come_first: true}
qwen3: &qwen3 {<<: *qwen2, head_dim: 128, attention_bias: false, attention_out_bias: null, qk_norm: head}
qwen3_vl: *qwen3
qwen3_moe: &qwen3_moe
  {<<: *qwen3, hidden_size: 2048, intermediate_size: 6144, num_hidden_layers: 24, num_key_value_heads: 4,
   head_dim: null, max_window_layers: 0, moe_intermediate_size: 768, num_local_experts: 128, num_experts_per_tok: 8}
qwen3_vl_moe: &qwen3_vl_moe
  {<<: *qwen3_moe, intermediate_size: 5632, num_attention_heads: 16, num_key_value_heads: 16,
   moe_intermediate_size: 1408, num_local_experts: 60, num_experts_per_tok: 4}
qwen3_vl_moe_text: {<<: *qwen3_vl_moe, tie_word_embeddings: true}
qwen3_5: &qwen3_5
  {vocab_size: 248320, hidden_size: 4096, intermediate_size: 12288, num_hidden_layers: 32, num_attention_heads: 16,
   num_key_value_heads: 4, head_dim: 256, qk_norm: head, attn_output_gate: true, full_attention_interval: 4,
   linear_num_key_heads: 16, linear_num_value_heads: 32, linear_key_head_dim: 128, linear_value_head_dim: 128}
qwen3_5_moe: &qwen3_5_moe
  {<<: *qwen3_5, hidden_size: 2048, num_hidden_layers: 40, num_key_value_heads: 2, moe_intermediate_size: 512,
   shared_expert_intermediate_size: 512, num_local_experts: 256, num_experts_per_tok: 8}
qwen3_next:
  {<<: *qwen3_5_moe, vocab_size: 151936, intermediate_size: 5632, num_hidden_layers: 48, num_local_experts: 512,
   num_experts_per_tok: 10}

llama4:
  {vocab_size: 202048, hidden_size: 5120, intermediate_size: 8192, intermediate_size_mlp: 16384, num_hidden_layers: 48,
   num_attention_heads: 40, num_key_value_heads: 8, head_dim: 128, num_local_experts: 16, num_experts_per_tok: 1,
   n_shared_experts: 1, attention_chunk_size: 8192, no_rope_layer_interval: 4}
minimax_m2:
  {vocab_size: 200064, hidden_size: 3072, intermediate_size: 1536, num_hidden_layers: 62, num_attention_heads: 48,
   num_key_value_heads: 8, head_dim: 128, num_local_experts: 256, num_experts_per_tok: 8, qk_norm: whole}

deepseek_v2: &deepseek_v2
  {<<: *llama, vocab_size: 102400, kv_lora_rank: 512, q_lora_rank: 1536, qk_nope_head_dim: 128, qk_rope_head_dim: 64,
   v_head_dim: 128, moe_intermediate_size: 1407, num_local_experts: 64, n_shared_experts: 2}
deepseek_v3: &deepseek_v3
  {<<: *deepseek_v2, vocab_size: 129280, hidden_size: 7168, intermediate_size: 18432, num_hidden_layers: 61,
   num_attention_heads: 128, moe_intermediate_size: 2048, num_local_experts: 256, num_experts_per_tok: 8,
   n_shared_experts: 1, first_k_dense_replace: 3}
kimi_k2: *deepseek_v3  # Its checkpoints run DeepSeek-V3's code.
deepseek_v32: &deepseek_v32 {<<: *deepseek_v3, index_topk: 2048, index_n_heads: 64, index_head_dim: 128}
mistral4:
  {<<: *deepseek_v3, vocab_size: 131072, hidden_size: 4096, intermediate_size: 12288, num_hidden_layers: 36,
   num_attention_heads: 32, kv_lora_rank: 256, q_lora_rank: 1024, qk_nope_head_dim: 64, num_local_experts: 128,
   num_experts_per_tok: 4, first_k_dense_replace: 0}

glm4:
  {vocab_size: 151552, hidden_size: 4096, intermediate_size: 13696, num_hidden_layers: 40, num_attention_heads: 32,
   num_key_value_heads: 2, head_dim: 128, attention_bias: true, attention_out_bias: false, norms_per_layer: 4}
glm4_moe:
  {vocab_size: 151552, hidden_size: 4096, intermediate_size: 10944, num_hidden_layers: 46, num_attention_heads: 96,
   num_key_value_heads: 8, attention_out_bias: false, moe_intermediate_size: 1408, num_local_experts: 128,
   num_experts_per_tok: 8, n_shared_experts: 1, first_k_dense_replace: 1}
glm4_moe_lite:
  {<<: *deepseek_v3, vocab_size: 154880, hidden_size: 2048, intermediate_size: 10240, num_hidden_layers: 47,
   num_attention_heads: 20, q_lora_rank: 768, qk_nope_head_dim: 192, v_head_dim: 256, moe_intermediate_size: 1536,
   num_local_experts: 64, num_experts_per_tok: 4, first_k_dense_replace: 1}
glm_moe_dsa:
  {<<: *deepseek_v32, vocab_size: 154880, hidden_size: 6144, intermediate_size: 12288, num_hidden_layers: 78,
   num_attention_heads: 64, q_lora_rank: 2048, qk_nope_head_dim: 192, v_head_dim: 256, index_n_heads: 32}
