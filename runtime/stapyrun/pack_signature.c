#define _GNU_SOURCE
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "runner/module/checks.h"
#include "runner/report.h"
#include "stapyrun/pack_signature.h"

#define UNTRUSTED "untrusted comment: "
#define TRUSTED "trusted comment: "
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct public_key {
	char algorithm[2];
	u64 id;
	u8 bytes[crypto_sign_ed25519_PUBLICKEYBYTES];
} __attribute__((packed));

struct signature {
	char algorithm[2];	/* "ED" signs the message's hash, and "Ed" the message */
	u64 key_id;
	u8 bytes[crypto_sign_ed25519_BYTES];
} __attribute__((packed));

/* The library's own would link in sodium_init(), and with that all the rest of it. */
void sodium_misuse(void)
{
	abort();
}

static char *take_line(char **text)
{
	*text += strspn(*text, "\r\n");
	return strchr(*text, '\n') ? strsep(text, "\r\n") : *text;
}

static bool skip(char **text, const char *prefix)
{
	bool is_there = !strncmp(*text, prefix, strlen(prefix));

	*text += is_there ? strlen(prefix) : 0;
	return is_there;
}

static bool decode(const char *text, void *bytes, size_t size)
{
	size_t decoded;

	return !sodium_base642bin(bytes, size, text, strlen(text), " \t\r\n", &decoded, NULL,
				  sodium_base64_VARIANT_ORIGINAL) && decoded == size;
}

static struct public_key read_key(const char *name)
{
	struct public_key key;
	struct bytes file;
	char *text;

	if (decode(name, &key, sizeof(key)) && !memcmp(key.algorithm, "Ed", 2))
		return key;
	file = read_file(name);
	if (!file.data)
		die("cannot read the key %s: %m; give --key a minisign public key, or its file", name);
	text = strndupa(file.data, file.size < BUFSIZ ? file.size : BUFSIZ);
	free(file.data);
	skip(&text, BYTE_ORDER_MARK);
	if (skip(&text, UNTRUSTED))
		take_line(&text);
	if (!decode(text, &key, sizeof(key)) || memcmp(key.algorithm, "Ed", 2))
		die("%s is not a minisign public key; give --key the .pub file of 'minisign -G'", name);
	return key;
}

static bool is_signed(const void *message, size_t size, const u8 *signature,
		      const struct public_key *key)
{
	return !crypto_sign_ed25519_verify_detached(signature, message, size, key->bytes);
}

static bool signs_message(const struct signature *signature, struct bytes message,
			  const struct public_key *key)
{
	u8 hash[crypto_generichash_blake2b_BYTES_MAX];

	if (!memcmp(signature->algorithm, "Ed", 2))
		return is_signed(message.data, message.size, signature->bytes, key);
	crypto_generichash_blake2b(hash, sizeof(hash), (u8 *)message.data, message.size, NULL, 0);
	return !memcmp(signature->algorithm, "ED", 2) &&
	       is_signed(hash, sizeof(hash), signature->bytes, key);
}

/* A second signature ties the trusted comment to the first. */
static bool signs_comment(const struct signature *first, char *text, const struct public_key *key)
{
	char *comment = take_line(&text), *both;
	u8 second[crypto_sign_ed25519_BYTES];
	bool is_right;

	if (!skip(&comment, TRUSTED) || !decode(text, second, sizeof(second)))
		return false;
	both = grow(NULL, sizeof(first->bytes) + strlen(comment));
	memcpy(mempcpy(both, first->bytes, sizeof(first->bytes)), comment, strlen(comment));
	is_right = is_signed(both, sizeof(first->bytes) + strlen(comment), second, key);
	free(both);
	return is_right;
}

void check_signature(const char *pack, struct bytes message, char *text, const char *key_name)
{
	struct public_key key = read_key(key_name);
	struct signature signature;
	bool is_readable;

	if (!text)
		die("%s is not signed, and --key asks for a signature; sign it with 'stapy pack sign'",
		    pack);
	take_line(&text);
	is_readable = decode(take_line(&text), &signature, sizeof(signature));
	if (is_readable && signature.key_id != key.id)
		die("%s is signed by another key, %016llX, and not by %016llX; get the signer's public "
		    "key, or a pack that your key signed", pack, signature.key_id, key.id);
	if (!is_readable || !signs_message(&signature, message, &key) ||
	    !signs_comment(&signature, text, &key))
		die("the signature of %s is wrong, so it was altered after it was signed; "
		    "do not use it, and copy it again from where it was built", pack);
}
