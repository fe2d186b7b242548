# shellcheck shell=sh
# Factoring with bit vectors, followed by statistics of time and memory. The change asks for another product.
runs z3 -st smt.random_seed=1 factor.smt2
has_file factor.smt2 << 'END'
(declare-const p (_ BitVec 32))
(declare-const q (_ BitVec 32))
(assert (= (bvmul p q) (_ bv1200710099 32)))
(assert (and (bvult (_ bv1 32) p) (bvule p q) (bvult q (_ bv65536 32))))
(check-sat)
(eval (bv2int p))
END
change_file factor.smt2 's/bv1200710099/bv400370063/'
figure() { grep -x '[0-9][0-9]*' stdout; }
