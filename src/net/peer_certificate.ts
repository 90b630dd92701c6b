/**
 * A second check of a peer's certificate, after the runtime's own, which has two gaps:
 *
 * - A server's certificate that is X.509 version 1 or badly encoded, or comes with one that is, is
 *   matched to the CA by name alone, and the server need not even hold its key.
 * - A client that resumes a session is not checked at all, even if it was refused the first time
 *   or the CA has since been replaced.
 * @module
 */
import type { X509Certificate } from "node:crypto";
import type { DetailedPeerCertificate } from "node:tls";

const crypto = await import("node:crypto");

/** Certificates that a peer may present, which bounds the signatures that it can make us check. */
const MAX_PRESENTED = 10;
const SEQUENCE = 0x30, INTEGER = 0x02, BIT_STRING = 0x03, VERSION_FIELD = 0xa0;

/** Throws unless `peer` leads to one of `authorities` by valid signatures, all in date. */
export function verifyPeer(peer: DetailedPeerCertificate, authorities: X509Certificate[]): void {
  if (peer.raw === undefined) throw new Error("the peer sent no certificate");
  checkEncoding(peer.raw);
  const [leaf, ...unused] = presentedChain(peer);
  // The constructor prefers PEM, even if it is only quoted inside another certificate.
  if (!leaf.raw.equals(peer.raw)) throw new Error("the peer's certificate is badly encoded");

  for (let current = leaf;;) {
    checkDates(current);
    if (authorities.some(({ raw }) => raw.equals(current.raw))) return;
    const signedIt = (issuer: X509Certificate) =>
      current.checkIssued(issuer) && current.verify(issuer.publicKey);
    if (authorities.some(signedIt)) return;
    const next = unused.findIndex((issuer) => issuer.ca && signedIt(issuer));
    if (next < 0) throw new Error("the peer's certificate is not signed by the CA");
    [current] = unused.splice(next, 1);
  }
}

function presentedChain(peer: DetailedPeerCertificate): X509Certificate[] {
  const chain = new Set<DetailedPeerCertificate>();
  let link = peer;
  for (; link && !chain.has(link) && chain.size < MAX_PRESENTED; link = link.issuerCertificate) {
    chain.add(link);
  }
  return [...chain].map(({ raw }) => new crypto.X509Certificate(raw));
}

function checkDates({ validFrom, validTo }: X509Certificate): void {
  if (!(Date.parse(validFrom) <= Date.now())) {
    throw new Error(`the peer's certificate is not valid until ${validFrom}; is the clock set?`);
  }
  if (!(Date.now() <= Date.parse(validTo))) {
    throw new Error(`the peer's certificate expired on ${validTo}`);
  }
}

/** The signature vouches for the signed part. This makes sure that all around it is strict DER. */
function checkEncoding(der: Uint8Array): void {
  const whole = element(der, 0, SEQUENCE);
  const signed = element(der, whole.content, SEQUENCE);
  if (der[signed.content] !== VERSION_FIELD) {
    throw new Error("the peer's certificate is X.509 version 1; issue it again as version 3");
  }
  const version = element(der, signed.content, VERSION_FIELD);
  const serial = element(der, version.end, INTEGER);
  const signedAlgorithm = der.subarray(serial.end, element(der, serial.end, SEQUENCE).end);
  const signature = element(der, signed.end + signedAlgorithm.length, BIT_STRING);
  const isStrict = der[version.end - 1] === 2 && der[signature.content] === 0 &&
    signature.end === whole.end && whole.end === der.length &&
    signedAlgorithm.every((byte, i) => byte === der[signed.end + i]);
  if (!isStrict) throw new Error("the peer's certificate is badly encoded");
}

/** The bounds of the element at `at`, which must have this tag and the shortest form of length. */
function element(der: Uint8Array, at: number, tag: number): { content: number; end: number } {
  const [found, first, second, third] = der.subarray(at, at + 4);
  const bounds = (header: number, length: number) => ({
    content: at + header,
    end: at + header + length,
  });
  if (found === tag && first < 0x80) return bounds(2, first);
  if (found === tag && first === 0x81 && second >= 0x80) return bounds(3, second);
  if (found === tag && first === 0x82 && second > 0) return bounds(4, second << 8 | third);
  throw new Error("the peer's certificate is badly encoded");
}
