// Encodes the mnemonics that AVX-512 spells in another way than AVX2.
//
// A condition stays a vector whose lanes are 0 or -1, as in AVX2, so that it can be spilled, stored and
// combined like any value. The mask register k1 only carries it from one instruction to the next.
#pragma once

#include <dyn/targets/x86/encoding.hpp>

namespace dyn::detail::x86::avx512 {

[[gnu::cold, gnu::noinline]] inline void encode_unary(assembler& out, const machine_op& op, int to, int from,
                                                      std::size_t bytes) {
  const Xbyak::Xmm d = vector_register(to, bytes), a = vector_register(from, bytes);
  switch (op.code) {
    case mnemonic::floor:
      return op.is_64_bit ? out.vrndscalepd(d, a, round_down) : out.vrndscaleps(d, a, round_down);
    case mnemonic::high_half: return out.vextractf64x4(Xbyak::Ymm(to), Xbyak::Zmm(from), 1);
    case mnemonic::piece:
      return out.vextractf32x4(Xbyak::Xmm(to), Xbyak::Zmm(from), static_cast<std::uint8_t>(op.bits));
    case mnemonic::int64_to_int: return out.vpmovqd(vector_register(to, bytes / 2), a);
    case mnemonic::int_to_word: return out.vpmovdw(vector_register(to, bytes / 2), a);
    case mnemonic::int_to_byte: return out.vpmovdb(Xbyak::Xmm(to), a);
    default: return x86::encode_unary(out, op, to, from, bytes);
  }
}

[[gnu::cold, gnu::noinline]] inline void encode_binary(assembler& out, const machine_op& op,
                                                       const Xbyak::Xmm& d, const Xbyak::Xmm& a,
                                                       const Xbyak::Operand& b) {
  const Xbyak::Zmm whole_d(d.getIdx()), whole_a(a.getIdx());
  switch (op.code) {
    case mnemonic::bit_and: return out.vpandd(d, a, b);
    case mnemonic::bit_or: return out.vpord(d, a, b);
    case mnemonic::bit_xor: return out.vpxord(d, a, b);
    case mnemonic::and_not: return out.vpandnd(d, a, b);
    case mnemonic::permute: return out.vpermd(whole_d, whole_a, b);
    case mnemonic::join: return out.vinsertf64x4(whole_d, whole_a, b, 1);
    case mnemonic::with_piece:
      return out.vinsertf32x4(whole_d, whole_a, b, static_cast<std::uint8_t>(op.bits));
    case mnemonic::equal:
    case mnemonic::not_equal:
    case mnemonic::less:
    case mnemonic::less_equal:
      op.is_64_bit ? out.vcmppd(out.k1, a, b, predicate_of(op.code))
                   : out.vcmpps(out.k1, a, b, predicate_of(op.code));
      break;
    case mnemonic::equal_int: op.is_64_bit ? out.vpcmpeqq(out.k1, a, b) : out.vpcmpeqd(out.k1, a, b); break;
    case mnemonic::greater_int: op.is_64_bit ? out.vpcmpgtq(out.k1, a, b) : out.vpcmpgtd(out.k1, a, b); break;
    default: return x86::encode_binary(out, op, d, a, b);
  }
  op.is_64_bit ? out.vpmovm2q(d, out.k1) : out.vpmovm2d(d, out.k1);
}

/// Chooses bit by bit, and overwrites the first of its three operands. `places` says which of the three is
/// the value for a clear bit, which is the value for a set one, and which is the mask.
[[gnu::cold]] inline void encode_blend(assembler& out, const std::size_t (&places)[3],
                                       const Xbyak::Xmm& first, const Xbyak::Xmm& second,
                                       const Xbyak::Operand& third) {
  constexpr unsigned truth_tables[] = {0xf0, 0xcc, 0xaa};  // of each operand by itself
  const unsigned no = truth_tables[places[0]], yes = truth_tables[places[1]], mask = truth_tables[places[2]];
  out.vpternlogd(first, second, third, static_cast<std::uint8_t>((mask & yes) | (~mask & no)));
}

}  // namespace dyn::detail::x86::avx512
