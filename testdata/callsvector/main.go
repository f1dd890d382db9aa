// Command callsvector links the parts of the standard library that hold the
// least common instructions: AVX, AVX-512, BMI, ADX, AES and SHA.
package main

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/elliptic"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash/crc32"
	"math"
	"math/big"
	"math/bits"
	"os"
)

func main() {
	n := uint(len(os.Args))
	data := make([]byte, 32)
	block, _ := aes.NewCipher(data)
	gcm, _ := cipher.NewGCM(block)
	x, y := elliptic.P256().ScalarBaseMult(gcm.Seal(nil, data[:12], data, nil))
	fmt.Println(sha1.Sum(data), sha256.Sum256(data), sha512.Sum512(data), crc32.ChecksumIEEE(data))
	fmt.Println(new(big.Int).Exp(x, y, y), math.Exp(float64(n)), math.FMA(float64(n), 2, 3))
	fmt.Println(bits.TrailingZeros(n), bits.OnesCount(n), n&^(n<<n), n&(n-1))
}
