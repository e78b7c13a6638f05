# Two authorities, and what the first of them signs. `openssl ca` is the one command that takes dates in every version.
cat >ca.cnf <<END
[ca]
default_ca = ours
[ours]
certificate = ca.pem
private_key = ca.key
database = issued
serial = serial
new_certs_dir = .
default_md = sha256
default_days = 30
unique_subject = no
copy_extensions = copy
policy = names
[names]
commonName = supplied
END
touch issued
echo 01 >serial

for name in ca other-ca; do
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "/CN=Testbed $name" \
        -keyout $name.key -out $name.pem
done
for name in broker client tokens; do
    openssl genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:2048 -out $name.key
done

# sign FILE KEY COMMON_NAME ALTERNATIVE_NAMES [FLAGS]
sign() {
    openssl req -new -key $2.key -subj "/CN=$3" ${4:+-addext subjectAltName=$4} -out request.csr
    openssl ca -batch -notext -config ca.cnf -in request.csr -out $1.pem $5
    cat $2.key $1.pem >$1-keystore.pem
}
long_ago="-startdate 20200101000000Z -enddate 20210101000000Z"
sign broker broker broker IP:127.0.0.1
sign expired broker broker IP:127.0.0.1 "$long_ago"
sign misnamed broker kafka.invalid DNS:kafka.invalid
sign client client admin ""
sign expired-client client admin "" "$long_ago"
openssl req -x509 -key client.key -days 30 -subj /CN=admin -out self-signed-client.pem
